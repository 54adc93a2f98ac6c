"""The store: one set of queries over SQLite or PostgreSQL."""
