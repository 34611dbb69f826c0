"""Getting replies: routing, caching, retries, pacing and the wire."""

import os
import sys

# Read as pyreqwest loads. Huge pages and lazy purging make its allocator hold much more memory.
os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10")
# httpx would load its own command line, with click and rich, wherever those are installed.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
