"""Requests that are stored together, compressed, with an index of what they mention.

A row and index entries for each request would cost more than the search itself.
"""

import struct
from collections.abc import Collection, Iterable, Sequence
from compression import zstd
from zlib import crc32

from msgspec import Struct

from gateway.history.totals import Total

FULL_REQUESTS = 800
FULL_BYTES = 4_000_000


class Batch(Struct, array_like=True):
    id: str
    first: int
    last: int
    """When its requests began, in milliseconds."""
    requests: int
    terms: bytes
    """Four bytes for each id, client, outcome and domain. A match only means "perhaps"."""
    body: bytes

    @property
    def lines(self) -> bytes:
        return zstd.decompress(self.body)


class Parcel(Struct, array_like=True):
    """What is written in one transaction."""

    writer: str
    batch: Batch
    totals: list[Total]
    policies: list[tuple[str, str, str]]
    """A config's version, a policy's name, and its files' texts as JSON."""


def packed(terms: Collection[str]) -> bytes:
    return struct.pack(f"<{len(terms)}I", *map(crc32, map(str.encode, terms)))


def host_term(host: str) -> str:
    return host.removeprefix("www.")


def domain_terms(hosts: Iterable[str | None]) -> set[str]:
    """Each host and the domains above it, so that a domain finds its subdomains."""
    terms, level = set[str](), {host_term(host) for host in hosts if host}
    while level:
        terms |= level
        level = {name.partition(".")[2] for name in level} - terms - {""}
    return terms


def compressed(lines: Iterable[bytes]) -> bytes:
    return zstd.compress(b"".join(lines), 1)


def merged(batches: Sequence[Batch]) -> Batch:
    terms = {each.terms[n : n + 4] for each in batches for n in range(0, len(each.terms), 4)}
    return Batch(
        batches[0].id,
        min(each.first for each in batches),
        max(each.last for each in batches),
        sum(each.requests for each in batches),
        b"".join(terms),
        compressed(each.lines for each in batches),
    )
