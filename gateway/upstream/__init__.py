"""Getting replies: routing, caching, retries, pacing and the transport."""
