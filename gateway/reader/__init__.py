"""The gateway's own reader: a guarded fetch, extraction in worker processes, and passages."""
