"""Running services and putting load on them."""
