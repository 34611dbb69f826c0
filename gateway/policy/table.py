"""A set of domains that can hold millions."""

import re
from collections import defaultdict
from collections.abc import Iterator

_LARGE = 10_000
_SIEVE_BYTES = 512 * 1024


class DomainTable:
    """Domains with their line numbers, packed into hashed byte strings.

    A dict of a million strings is four times the size, and holds the GIL for tens of
    milliseconds each time it grows or is freed. Live searches would wait for that.
    """

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._size = 0
        # One bit per hash. Most are clear, so most lookups never touch a bucket's uncached memory.
        self._sieve = bytearray(1)

    def add(self, domain: str, line: int) -> None:
        code, sieve = hash(domain), self._sieve
        self._buckets[code & 0xFFFF] += f"\n{domain} {line} ".encode()
        sieve[(code >> 16) % len(sieve)] |= 1 << (code & 7)
        self._size += 1
        if self._size == _LARGE and len(sieve) < _SIEVE_BYTES:
            self._widen_sieve()

    def find(self, host: str) -> tuple[str, int] | None:
        """Return the nearest listed domain at or above this host, and its line."""
        sieve = self._sieve
        while host:
            code = hash(host)
            marked = sieve[(code >> 16) % len(sieve)] & 1 << (code & 7)
            bucket = self._buckets.get(code & 0xFFFF) if marked else None
            if bucket and (start := bucket.find(f"\n{host} ".encode())) >= 0:
                return host, int(bucket[start:].split(maxsplit=2)[1])
            host = host.partition(".")[2]
        return None

    def starting(self, prefix: str) -> list[str]:
        pattern = re.compile(rb"\n(%s\S*)" % re.escape(prefix).encode())
        return [name.decode() for each in self._buckets.values() for name in pattern.findall(each)]

    def __contains__(self, domain: str) -> bool:
        return (found := self.find(domain)) is not None and found[0] == domain

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for bucket in self._buckets.values():
            words = bucket.decode().split()
            yield from zip(map(int, words[1::2]), words[::2], strict=True)

    def _widen_sieve(self) -> None:
        entries = list(self)
        self._buckets.clear()
        self._size, self._sieve = 0, bytearray(_SIEVE_BYTES)
        for line, domain in entries:
            self.add(domain, line)
