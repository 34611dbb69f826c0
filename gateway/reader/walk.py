"""Following a URL to its page, with the caller's policy and robots.txt at every hop."""

import time
from contextlib import suppress

import ada_url

from gateway.outbound.cache import Cache
from gateway.policy.hosts import MAX_LINK, host_of
from gateway.reader.cookies import Cookies
from gateway.reader.dialer import check_port
from gateway.reader.failures import PageError, robots_denied, unreadable
from gateway.reader.hops import Hops, Visit
from gateway.reader.read import Read
from gateway.reader.values import Content, Failure, Redirect, Robots, RobotsJob, Status, encode
from gateway.reader.workers import Workers

MAX_REDIRECTS = 5
_GONE = (404, 410)


class PageWalker:
    def __init__(self, cache: Cache, workers: Workers) -> None:
        self._workers = workers
        self._hops = Hops(cache, workers)

    async def read(self, link: str, read: Read, *, whole: bool) -> tuple[str, Content]:
        """Return where the link ended, and the page there. Raises GatewayError."""
        settings, step = read.request.snapshot.reader, read.step
        deadline = min(step.deadline, time.monotonic() + settings.timeout_seconds)
        visit, judged = Visit(settings, read.request, step, deadline, whole, Cookies()), None
        try:
            async with read.request.waiting(deadline):
                for _ in range(MAX_REDIRECTS + 1):
                    judged = link if read.check_hop(link) else None
                    check_port(url := _parsed(link), settings)
                    if settings.obey_robots and judged:
                        await self._obey_robots(url, read, visit)
                    match await self._hops.get(url, visit):
                        case Redirect(location):
                            link = _joined(url, location)
                        case Content() as page if judged:
                            return url.href, page
                        case Status(code):
                            wall = " is a sign-in wall: it" * (code == 401)
                            why = f"{wall} answered with status {code}".lstrip()
                            raise unreadable(why, final=code in _GONE)
                        case Failure(why, final):
                            raise unreadable(why, final=final)
                        case _:
                            raise unreadable("is an opaque link that did not redirect", final=True)
                raise unreadable(f"redirects more than {MAX_REDIRECTS} times", final=True)
        except TimeoutError:
            failure = unreadable(f"took longer than {settings.timeout_seconds:g} seconds")
        except PageError as error:
            failure = error.copy()
        failure.url = judged
        raise failure.copy()

    async def _obey_robots(self, url: ada_url.URL, read: Read, visit: Visit) -> None:
        """Follow RFC 9309: a missing file permits everything, and a failing server nothing."""
        where = ada_url.URL(f"{url.origin}/robots.txt")
        for _ in range(MAX_REDIRECTS + 1):
            match await self._hops.get(where, visit, robots=True):
                case Redirect(location):
                    link = _joined(where, location)
                    elsewhere = host_of(link) != host_of(url.href)
                    if elsewhere and not read.policy.pages.link(link).allowed:
                        return
                    where = _parsed(link)
                    continue
                case Failure(why, final):
                    raise unreadable(why, final=final)
                case Status(code) if code >= 500 or code == 429:
                    raise robots_denied(f"answered with status {code}")
                case Robots(rules) if "disallow" in rules.lower():
                    job = RobotsJob(url.href, visit.settings.user_agent, rules)
                    if await self._workers.run(job, visit.caller, visit.deadline) != encode(True):
                        raise robots_denied("does not allow this page")
            return


def _parsed(link: str) -> ada_url.URL:
    if host_of(link) is None:
        raise unreadable("has no plain http or https address")
    url = ada_url.URL(link)
    url.hash = ""
    return url


def _joined(base: ada_url.URL, target: str) -> str:
    with suppress(ValueError):
        if len(target) <= MAX_LINK:
            return ada_url.join_url(base.href, target)
    raise unreadable("redirects to something that is not a URL", final=True)
