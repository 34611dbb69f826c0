"""The operator's files: their schema, loading them as one snapshot, and watching them."""
