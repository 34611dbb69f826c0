"""Fetching one hop: from the cache, from the same fetch in flight, or from its site.

No caller's policy has a part in what a hop gives, so callers share them.
"""

import hashlib
import math
import re
import struct
import time
from collections.abc import Awaitable
from contextlib import suppress
from weakref import WeakValueDictionary

import ada_url
import httpx
import msgspec
from msgspec import Struct

from gateway.config.schema import ReaderTable
from gateway.core.turns import SMALL_BYTES, in_turns
from gateway.outbound.cache import Cache
from gateway.outbound.call import Call, send
from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight, Flights
from gateway.outbound.incoming import REDIRECTS, Incoming, TooLarge
from gateway.outbound.queue import FairQueue
from gateway.reader.cookies import Cookies
from gateway.reader.dialer import Dialer
from gateway.reader.failures import BOT_WALL, PageError, unreadable
from gateway.reader.media import kind_of
from gateway.reader.refresh import redirect_by
from gateway.reader.values import (
    Failure,
    Hop,
    PageJob,
    Redirect,
    Robots,
    Status,
    decode_hop,
    encode,
)
from gateway.reader.workers import Workers
from gateway.steps import Step

NAME = "reader"
CALLS_PER_HOST = 4
FAILURE_SECONDS = 60
MAX_ROBOTS_BYTES = 512 * 1024
_NOT_SHARED = re.compile(r"(?:^|,)\s*(?:no-store|private)\s*(?:,|$)", re.IGNORECASE)
_CHALLENGE_HEADERS = "cf-mitigated", "x-vercel-mitigated", "x-amzn-waf-action"
_EXPIRY = struct.Struct("!d")


class Visit(Struct, frozen=True):
    """What all the hops of one read share."""

    settings: ReaderTable
    caller: Caller
    step: Step
    deadline: float
    whole: bool
    cookies: Cookies


class Hops:
    def __init__(self, cache: Cache, workers: Workers) -> None:
        self._cache = cache
        self._dialer = Dialer()
        self._workers = workers
        self._hosts: WeakValueDictionary[str, FairQueue] = WeakValueDictionary()
        self._flights = Flights[bytes]()

    async def get(self, url: ada_url.URL, visit: Visit, *, robots: bool = False) -> Hop:
        """Raises GatewayError."""
        cache, caller = self._cache, visit.caller
        # Under other settings the address guard may judge otherwise.
        form = "robots" if robots else "whole" if visit.whole else "content"
        place = f"hop\n{visit.settings.fingerprint}\n{form}\n{url.href}"
        key, hit, own = hashlib.sha256(place.encode()).hexdigest(), True, b""
        cookie = "" if robots else visit.cookies.header(url)

        async def fetch(flight: Flight[bytes] | None) -> bytes:
            """Return the hop if others may have it too. Otherwise leave it in `own`."""
            nonlocal hit, own
            if flight and (stored := _unexpired(await cache.get(key))):
                return stored
            hit = False
            own, shared = await self._fetch(url, visit, robots, cookie, flight)
            if shared and not caller.private:
                seconds = min(_lifetime(own, robots), cache.ttl)
                cache.put(key, _EXPIRY.pack(time.time() + seconds) + own, seconds)
            return own if shared else b""

        try:
            if cache.ttl and not caller.fresh and not cookie:
                encoded = _unexpired(cache.peek(key)) or await self._flights.follow(
                    key, caller, None
                )
                if encoded is None:
                    encoded = (
                        await self._flights.lead(self._flights.begin(key, caller), fetch) or own
                    )
                # It is empty if it was another caller's alone, and Redis can hold anything.
                with suppress(msgspec.DecodeError):
                    return await _decoded(encoded, caller)
            return await _decoded(await fetch(None) or own, caller)
        finally:
            if not robots:
                visit.step.note_lookup(hit=hit)

    async def _fetch(
        self,
        url: ada_url.URL,
        visit: Visit,
        robots: bool,
        cookie: str,
        flight: Flight[bytes] | None,
    ) -> tuple[bytes, bool]:
        """Return the hop, encoded, and whether other reads may have it."""
        host = url.hostname.removesuffix(".")
        queue = self._hosts.get(host) or self._hosts.setdefault(host, FairQueue(CALLS_PER_HOST))
        self._workers.prepare()
        call = _PageCall(self._dialer, queue, url, visit, robots, cookie)
        try:
            found = await send(call, visit.caller, visit.step, flight)
            if isinstance(found, PageJob):
                encoded = await self._workers.run(found, visit.caller, visit.deadline, flight)
            else:
                encoded = encode(found)
        except PageError as error:
            # A job's time depends on how long it queued, so running out of it is not kept.
            if error.code != "page_unreadable" or time.monotonic() >= visit.deadline:
                raise
            encoded = encode(Failure(error.message.removeprefix("the page "), error.final))
        # Whoever follows a redirect needs the cookie that came with it.
        needs_cookie = call.set_cookie and isinstance(_if_small(encoded), Redirect)
        return encoded, not (cookie or call.is_private or needs_cookie)


class _PageCall(Call[Hop | PageJob]):
    """A GET of a page or of robots.txt. A page's body is left for a worker to read."""

    name = NAME
    connection_bytes = 400_000

    def __init__(
        self,
        dialer: Dialer,
        queue: FairQueue,
        url: ada_url.URL,
        visit: Visit,
        robots: bool,
        cookie: str,
    ) -> None:
        self.queue = queue
        self.max_bytes = MAX_ROBOTS_BYTES if robots else int(visit.settings.max_megabytes * 1e6)
        self._dialer = dialer
        self._url = url
        self._visit = visit
        self._cookie = cookie
        self.is_private = self.set_cookie = False
        self._robots = robots

    def open(self, seconds: float) -> Awaitable[httpx.Response]:
        return self._dialer.get(self._url, self._visit.settings, self._cookie)

    async def read(self, reply: Incoming) -> Hop | PageJob:
        headers = reply.headers
        if not self._robots:
            self.is_private = bool(_NOT_SHARED.search(headers.get("cache-control", "")))
            self.set_cookie = self._visit.cookies.take(self._url, headers)
        if reply.status in REDIRECTS and "location" in headers:
            return Redirect(headers["location"])
        if not self._robots and "challenge" in map(headers.get, _CHALLENGE_HEADERS):
            return Failure(BOT_WALL, final=False)
        if reply.status == 206 and not self._robots:
            return Failure("came only in part, with status 206", final=False)
        if not 200 <= reply.status < 300 or reply.status == 206:
            return Status(reply.status)
        if self._robots:
            return Robots((await reply.read(cut=True)).decode("utf-8-sig", "replace"))
        if redirect := redirect_by(headers.get("refresh", ""), self._url.href):
            return redirect
        if kind_of(media := headers.get("content-type", "")) is None:
            raise unreadable("is not HTML, PDF, Markdown, text or JSON", final=True)
        return PageJob(self._url.href, media, await reply.read(), self._visit.whole)

    def explain(self, failure: httpx.RequestError) -> Exception:
        if isinstance(failure, httpx.TimeoutException):
            return TimeoutError()
        if isinstance(failure, httpx.DecodingError | httpx.ConnectError):
            return unreadable(str(failure), final=isinstance(failure, TooLarge))
        return unreadable("broke off, or is not valid HTTP")


def _unexpired(entry: bytes | None) -> bytes | None:
    if entry and len(entry) > _EXPIRY.size and _EXPIRY.unpack_from(entry)[0] > time.time():
        return entry[_EXPIRY.size :]
    return None


def _if_small(encoded: bytes) -> Hop | None:
    """Decode a hop, unless it is so large that it must be a page."""
    return decode_hop(encoded) if len(encoded) < SMALL_BYTES else None


def _lifetime(encoded: bytes, robots: bool) -> float:
    """Keep a failure only briefly. A missing robots.txt is no failure."""
    match _if_small(encoded):
        case Status(code) if robots and code < 429:
            return math.inf
        case Status() | Failure():
            return FAILURE_SECONDS
    return math.inf


async def _decoded(encoded: bytes, caller: Caller) -> Hop:
    # One emoji makes Python store a whole string at four bytes a character.
    caller.memory.take(len(encoded) * (3 if encoded[SMALL_BYTES:-SMALL_BYTES].isascii() else 7))
    return await in_turns(lambda: decode_hop(encoded), len(encoded))
