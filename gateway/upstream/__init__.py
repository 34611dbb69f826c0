"""Getting replies: routing, caching, retries, pacing and the wire."""

import os

# Read as pyreqwest loads. With huge pages, its allocator holds half as much memory again.
os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
