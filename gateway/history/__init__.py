"""The history stores every request with its decisions, and daily totals, in SQLite or PostgreSQL.

A request goes from `recorder` into a `batch`, waits in the `queue` on disk, and is written by
`store`. `search`, `usage` and `replay` read it back.
"""
