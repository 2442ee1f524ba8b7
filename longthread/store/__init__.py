"""The SQL database, which holds all text, and the queries on it."""
