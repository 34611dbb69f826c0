"""Following a URL to its page, with the caller's policy and robots.txt at every hop."""

import time
from collections.abc import Callable
from typing import NamedTuple

import ada_url
import orjson

from gateway.config.schema import ReaderTable
from gateway.core.endpoints import Json
from gateway.outbound.cache import Cache
from gateway.policy.hosts import MAX_LINK, host_of
from gateway.reader.dialer import Dialer, check_port
from gateway.reader.failures import PageError, robots_denied, unreadable
from gateway.reader.hops import Hops, Visit, check_status
from gateway.reader.workers import Workers
from gateway.step import Step

MAX_REDIRECTS = 5

Check = Callable[[str], bool]
"""Raises for a URL that is refused. False for one that may be followed but not read."""


class OwnPage(NamedTuple):
    url: str
    """Where it ended."""
    content: Json


class PageWalker:
    def __init__(self, cache: Cache) -> None:
        self.dialer, self.workers = Dialer(), Workers()
        self._hops = Hops(cache, self.dialer, self.workers)

    async def read(
        self,
        link: str,
        check: Check,
        may_dial: Callable[[str], bool],
        settings: ReaderTable,
        step: Step,
    ) -> OwnPage:
        """Raises what `check` raises, or PageError. `may_dial` judges where robots.txt leads."""
        visit = Visit(
            settings, step, min(step.deadline, time.monotonic() + settings.timeout_seconds)
        )
        judged = None
        try:
            async with step.caller.waiting(visit.deadline):
                for _ in range(MAX_REDIRECTS + 1):
                    readable = check(link)
                    judged = link if readable else None
                    url = _parsed(link)
                    check_port(url, settings)
                    if settings.obey_robots and readable:
                        await self._obey_robots(url, may_dial, visit)
                    hop = await self._hops.get(url, visit)
                    check_status(hop)
                    if "redirect" not in hop:
                        if not readable:
                            raise unreadable("is an opaque link that did not redirect", final=True)
                        return OwnPage(url.href, hop)
                    link = _joined(url, hop["redirect"])
                raise unreadable(f"redirects more than {MAX_REDIRECTS} times", final=True)
        except TimeoutError:
            failure = unreadable(f"took longer than {settings.timeout_seconds:g} seconds")
        except PageError as error:
            failure = error.copy()
        failure.url = judged
        raise failure.copy()

    async def _obey_robots(
        self, url: ada_url.URL, may_dial: Callable[[str], bool], visit: Visit
    ) -> None:
        """As RFC 9309 has it: a missing file permits everything, and a failing server nothing."""
        where = ada_url.URL(f"{url.origin}/robots.txt")
        for _ in range(MAX_REDIRECTS + 1):
            hop = await self._hops.get(where, visit, robots=True)
            if "redirect" not in hop:
                break
            link = _joined(where, hop["redirect"])
            if host_of(link) != host_of(url.href) and not may_dial(link):
                return
            where = _parsed(link)
        if (status := hop.get("status", 0)) >= 500 or status == 429:
            raise robots_denied(f"answered with status {status}")
        if "disallow" in (rules := hop.get("robots", "")).lower():
            job = {"url": url.href, "agent": visit.settings.user_agent}
            verdict = await self.workers.run(job, rules.encode(), visit.step.caller, visit.deadline)
            if not orjson.loads(verdict).get("allowed"):
                raise robots_denied("does not allow this page")


def _parsed(link: str) -> ada_url.URL:
    if host_of(link) is None:
        raise unreadable("has no plain http or https address")
    url = ada_url.URL(link)
    url.hash = ""
    return url


def _joined(base: ada_url.URL, target: str) -> str:
    try:
        if len(target) <= MAX_LINK:
            return ada_url.join_url(base.href, target)
    except ValueError:
        pass
    raise unreadable("redirects to something that is not a URL", final=True)
