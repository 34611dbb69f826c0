"""Reading a search's top pages, all at once, so that each row has its page's text."""

import asyncio
import time
from collections.abc import Sequence

from gateway.core.endpoints import SCRAPE, Json
from gateway.core.errors import GatewayError, outcome_of
from gateway.policy.verdict import Verdict
from gateway.query import PAGE_TEXT, PageQuery, PageText
from gateway.reader.read import UrlRefused
from gateway.reader.reader import Reader, begin_read, read_slots
from gateway.request import Request
from gateway.result import Result
from gateway.upstream.replies import credits_of


async def add_pages(reader: Reader, request: Request, results: Sequence[Result]) -> None:
    """Change the results' main lists in place. A row whose page cannot be read stays as it is."""
    started, longest, slots = (
        time.monotonic(),
        request.snapshot.reader.timeout_seconds,
        read_slots(),
    )
    policies = request.client.policy.enforced

    async def with_page(result: Result, row: Json) -> Json | Verdict:
        query, given, link = result.query, row.get(PAGE_TEXT), row.get("link")
        row, policy = _without_page_text(row), policies[SCRAPE].narrowed(query.narrowing)
        if not (policy.permitted and type(link) is str):
            return row
        question = query.text if query.page_text is PageText.PASSAGES else None
        extras = {"includeMarkdown": True} if query.page_text is PageText.MARKDOWN else {}
        asked = PageQuery(
            link, query.narrowing, question, query.max_characters, 0, extras, query.whole_pages
        )
        if type(given) is str and not asked.whole and policy.pages.to_fetch(link).allowed:
            text = await outcome_of(reader.filter_text(request, asked, given, policy))
            return row if isinstance(text, GatewayError) else row | {"content": text}
        step = (read := begin_read(request, asked)).step
        step.deadline = min(step.deadline, started + min(longest, query.read_seconds or longest))
        step.with_search = True
        try:
            return row | {"content": (await reader.fetch(read, asked, slots)).markdown}
        except UrlRefused as refusal:
            # Reading may be held to stricter rules than this search is.
            verdict = policies[query.endpoint].narrowed(query.narrowing).pages.to_fetch(refusal.url)
            return verdict if verdict.host and not verdict.allowed else row
        except GatewayError:
            return row
        finally:
            if spent := sum(attempt.credits for attempt in step.attempts):
                result.blocks["credits"] = credits_of(result.blocks, query.endpoint) + spent

    async def add_to(result: Result) -> None:
        top, name = result.query.read_pages, result.query.endpoint.rows or ""
        rows = [row for row in result.blocks.get(name, ()) if type(row) is dict]
        outcomes = await asyncio.gather(*(with_page(result, row) for row in rows[:top]))
        kept = [row for row in outcomes if isinstance(row, dict)]
        result.blocks[name] = [*kept, *map(_without_page_text, rows[top:])]
        for row, outcome in zip(rows, outcomes, strict=False):
            if isinstance(outcome, Verdict):
                result.decisions.overturn(row["link"], outcome)

    await asyncio.gather(*(add_to(result) for result in results if result.query.read_pages))
    request.check_present()


def _without_page_text(row: Json) -> Json:
    return {name: value for name, value in row.items() if name != PAGE_TEXT}
