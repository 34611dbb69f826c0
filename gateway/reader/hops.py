"""One hop: what a URL gives when it is fetched. No caller's policy has a part in that."""

import hashlib
import time
from typing import NamedTuple

import ada_url
import httpx
import orjson

from gateway.config.schema import ReaderTable
from gateway.core.documents import trimmed
from gateway.core.endpoints import Json
from gateway.core.keyed import KeyedLimit
from gateway.core.pool import Loan
from gateway.core.turns import in_turns
from gateway.outbound.cache import Cache
from gateway.policy.addresses import Address
from gateway.reader.dialer import Dialer
from gateway.reader.failures import PageError, unreadable
from gateway.reader.media import kind_of
from gateway.reader.workers import Workers
from gateway.step import Attempt, Lookup, Step
from gateway.upstream.replies import parse

NAME = "reader"
CALLS_PER_HOST = 4
FAILURE_SECONDS = 60
MAX_ROBOTS_BYTES = 512 * 1024
_CONNECTION_BYTES = 400_000
_REDIRECTS = (301, 302, 303, 307, 308)
_GONE = (404, 410)


class Visit(NamedTuple):
    """What all the hops of one read share."""

    settings: ReaderTable
    step: Step
    deadline: float


class Hops:
    """A hop is a `redirect`, a page's `text`, `robots`, a `status`, or an `error`."""

    def __init__(self, cache: Cache, dialer: Dialer, workers: Workers) -> None:
        self._cache = cache
        self._dialer = dialer
        self._workers = workers
        self._hosts = KeyedLimit(CALLS_PER_HOST)
        self._urls = KeyedLimit(1)

    async def get(self, url: ada_url.URL, visit: Visit, *, robots: bool = False) -> Json:
        """Raises PageError."""
        # Under other settings the guard may judge otherwise.
        key = hashlib.sha256(
            f"{visit.settings.fingerprint}\n{robots}\n{url.href}".encode()
        ).hexdigest()
        # Callers who want the same page wait for the first, and then find it in the cache.
        async with self._urls.hold(key if self._cache.ttl else object()):
            hop = None if visit.step.caller.fresh else await self._stored(key, visit)
            if not robots:
                visit.step.lookups.append(Lookup(hit=hop is not None))
            if hop is None:
                hop = await self._read(await self._fetch(url, visit, robots), visit)
                failed = (
                    "error" in hop
                    or ("status" in hop and not robots)
                    or hop.get("status", 0) >= 429
                )
                seconds = min(FAILURE_SECONDS, self._cache.ttl) if failed else self._cache.ttl
                if not visit.step.caller.private:
                    stored = trimmed(orjson.dumps(hop | {"until": time.time() + seconds}))
                    self._cache.put(key, stored, seconds)
        if "error" in hop:
            raise unreadable(hop["error"], final=hop["final"])
        return hop

    async def _stored(self, key: str, visit: Visit) -> Json | None:
        try:
            hop = await self._read(stored, visit) if (stored := await self._cache.get(key)) else {}
            return hop if hop["until"] > time.time() else None
        except orjson.JSONDecodeError, KeyError, TypeError:
            # Redis can hold what this process did not write.
            return None

    async def _read(self, hop: bytes, visit: Visit) -> Json:
        found: Json = await in_turns(lambda: parse(hop, visit.step.caller.memory), len(hop))
        return found

    async def _fetch(self, url: ada_url.URL, visit: Visit, robots: bool) -> bytes:
        step, started, outcome = visit.step, time.monotonic(), "cancelled"
        limit = MAX_ROBOTS_BYTES if robots else int(visit.settings.max_megabytes * 1e6)
        held = step.caller.memory.borrow()
        try:
            addresses = await self._dialer.addresses(url, visit.settings)
            self._workers.prepare()
            with held:
                hop, body = await self._download(url, addresses, visit, limit, robots, held)
                outcome = "ok"
                if body is None:
                    return orjson.dumps(hop)
                job = hop | {"url": url.href, "limit": limit, "robots": robots}
                return await self._workers.run(job, body, step.caller, visit.deadline)
        except PageError as error:
            outcome = error.code
            # A job's time depends on how long it queued, so running out of it is not kept.
            if error.code != "page_unreadable" or time.monotonic() >= visit.deadline:
                raise
            return orjson.dumps(
                {"error": error.message.removeprefix("the page "), "final": error.final}
            )
        finally:
            step.attempts.append(Attempt(NAME, outcome, started, time.monotonic() - started))

    async def _download(
        self,
        url: ada_url.URL,
        addresses: list[Address],
        visit: Visit,
        limit: int,
        robots: bool,
        held: Loan,
    ) -> tuple[Json, bytes | None]:
        """The whole hop, or else a job for a worker and its body."""
        async with self._hosts.hold(url.hostname.removesuffix(".")):
            held.take(_CONNECTION_BYTES)
            async with self._dialer.get(url, addresses, visit.settings) as response:
                status, headers = response.status_code, response.headers
                if status in _REDIRECTS and "location" in headers:
                    return {"redirect": headers["location"]}, None
                if not 200 <= status < 300:
                    return {"status": status}, None
                media = headers.get("content-type", "")
                if not robots and kind_of(media) is None:
                    raise unreadable("is not HTML, PDF, Markdown, text or JSON", final=True)
                body = await _body(response, limit, robots, held)
        return {
            "type": media,
            "encoding": headers.get("content-encoding", "").strip().lower(),
        }, body


async def _body(response: httpx.Response, limit: int, cut: bool, held: Loan) -> bytes:
    declared = response.headers.get("content-length", "")
    too_large = f"is larger than {limit / 1e6:g} MB"
    if not cut and declared.isdecimal() and float(declared) > limit:
        raise unreadable(too_large, final=True)
    pieces, size = [], 0
    async for piece in response.aiter_raw():
        held.take(3 * len(piece))
        pieces.append(piece)
        if (size := size + len(piece)) > limit:
            if not cut:
                raise unreadable(too_large, final=True)
            break
    return b"".join(pieces)


def check_status(hop: Json) -> None:
    if status := hop.get("status"):
        raise unreadable(f"answered with status {status}", final=status in _GONE)
