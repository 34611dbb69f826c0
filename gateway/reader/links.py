"""Filtering a page. Workers parse its text, and only the verdicts are worked out here."""

import time
from copy import replace
from functools import partial

import msgspec

from gateway.core.endpoints import Json
from gateway.core.turns import in_turns
from gateway.policy.decisions import Filtered
from gateway.policy.filter import filter_page
from gateway.policy.links import Links, may_hold_links
from gateway.policy.policy import EndpointPolicy
from gateway.reader.values import FindLinksJob, Job, KeepLinksJob
from gateway.reader.workers import Workers
from gateway.request import Request


class PageFilter:
    """Its methods raise GatewayError."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    async def filter(
        self,
        request: Request,
        url: str,
        page: Json,
        policy: EndpointPolicy,
        links: Links | None = None,
    ) -> tuple[Filtered, Links]:
        """Return the page as a policy allows it, and the links left in its text.

        `links` are those in its text now, if they are known.
        """
        given = texts_of(page).values()
        size = sum(map(len, given))
        if links is None:
            texts = list(filter(may_hold_links, given))
            job = FindLinksJob(url, texts)
            links = await self._run(request, job, Links) if texts else Links([], [])
        filtered, allowed = await in_turns(partial(filter_page, url, page, links, policy), size)
        if len(allowed.pages) + len(allowed.media) == len(links.pages) + len(links.media):
            return filtered, allowed
        left = texts_of(page := filtered.reply)
        keeping = KeepLinksJob(url, list(left.values()), allowed)
        texts = await self._run(request, keeping, list[str])
        return replace(filtered, reply=page | dict(zip(left, texts, strict=True))), allowed

    async def _run[T](self, request: Request, job: Job, kind: type[T]) -> T:
        deadline = time.monotonic() + request.snapshot.reader.timeout_seconds
        answer = await self._workers.run(job, request, deadline)
        request.memory.take(2 * len(answer))
        return msgspec.msgpack.decode(answer, type=kind)


def texts_of(page: Json) -> dict[str, str]:
    return {name: text for name in ("text", "markdown") if type(text := page.get(name)) is str}
