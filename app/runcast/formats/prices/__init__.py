"""Machine types and their prices, from a cloud's lists or a table."""
