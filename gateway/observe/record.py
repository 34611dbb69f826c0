"""What happened to one request. Each stage adds to it; the audit log and metrics read it."""

import random
import time
from dataclasses import dataclass, field

Refusal = tuple[str | None, str]
"""A host, where there is one, and the reason."""


def new_id() -> str:
    return random.randbytes(8).hex()


@dataclass(slots=True)
class Record:
    endpoint: str
    config_version: str
    id: str = field(default_factory=new_id)
    time: float = field(default_factory=time.time)
    client: str | None = None
    policy: str | None = None
    query: str | None = None
    status: int = 200
    code: str | None = None
    upstream: str | None = None
    attempts: int = 0
    billable: bool = False
    """An upstream answered, or may have charged without answering."""
    cache: str | None = None
    credits: float = 0
    credits_saved: float = 0
    delivered: int = 0
    filtered: int = 0
    unresolved: int = 0
    refused: list[Refusal] = field(default_factory=list)
    would_refuse: list[Refusal] = field(default_factory=list)
    upstream_seconds: float = 0
    seconds: float = 0
