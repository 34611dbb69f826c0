"""Every request with its decisions, and daily totals: in SQLite, or in PostgreSQL."""
