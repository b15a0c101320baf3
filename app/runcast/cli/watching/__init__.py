"""`runcast watch`: where logs come from, and sending each of them once."""
