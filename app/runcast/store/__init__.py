"""Tables, transactions, queries and the training queue. One code path serves PostgreSQL and SQLite."""
