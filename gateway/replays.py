"""Finished answers to searches that keep coming, so that each is parsed and filtered once.

A replay is only ever what the pipeline would work out again: it is keyed by the config version,
the policy and the request, and it lasts only while the reply that it came from is the cached one.
"""

import hashlib

import orjson

from gateway.endpoints import SearchRequest
from gateway.observe.record import Record
from gateway.state.cache import Cache
from gateway.upstream.model import Errand


def replay_key(request: SearchRequest, errand: Errand) -> bytes:
    record = errand.record
    context = (record.config_version, record.policy, errand.caller_key)
    asked = (request.endpoint.name, request.items, request.batch, request.limit)
    return hashlib.sha256(orjson.dumps((context, asked))).digest()


class Replays:
    """They live in the cache, inside its byte limit, and are never shared through Redis."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def keep(self, key: bytes, source: str, record: Record, body: bytes) -> None:
        counts = record.upstream, record.credits_saved, record.delivered, record.filtered
        notes = source, self._cache.stamp(source), counts, record.refused, record.would_refuse
        self._cache.put_here(key, orjson.dumps(notes) + b"\n" + body)

    def play(self, key: bytes, record: Record) -> bytes | None:
        if (replay := self._cache.peek(key)) is None:
            return None
        notes, _, body = replay.partition(b"\n")
        source, stamp, counts, refused, would_refuse = orjson.loads(notes)
        if stamp is None or self._cache.stamp(source) != stamp:
            return None
        record.upstream, record.credits_saved, record.delivered, record.filtered = counts
        record.cache, record.refused, record.would_refuse = "hit", refused, would_refuse
        return body
