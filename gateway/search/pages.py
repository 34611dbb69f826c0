"""Reading a search's top pages, all at once, so that each row has its page's text."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from gateway.core.endpoints import SCRAPE, Json
from gateway.core.errors import GatewayError
from gateway.core.turns import in_turns
from gateway.policy.filter import filter_page
from gateway.policy.verdict import Verdict
from gateway.query import PAGE_TEXT, PageRequest, PageText, Query
from gateway.reader.excerpt import excerpt
from gateway.reader.reader import MAX_PARALLEL_READS, Reader
from gateway.reader.urls import UrlRefused
from gateway.request import RequestContext
from gateway.result import Result


async def add_pages(reader: Reader, context: RequestContext, results: Sequence[Result]) -> None:
    """Change the results' main lists. A page that cannot be read leaves its row as it is."""
    started, longest = time.monotonic(), context.snapshot.reader.timeout_seconds
    slots = asyncio.Semaphore(MAX_PARALLEL_READS)

    async def with_page(query: Query, row: Json, wanted: bool) -> Json | Verdict:
        given, link = row.get(PAGE_TEXT), row.get("link")
        row = {name: value for name, value in row.items() if name != PAGE_TEXT}
        policy = context.client.policy.enforced[SCRAPE].narrowed(query.narrowing)
        if not (wanted and policy.permitted and type(link) is str):
            return row
        question = query.text if query.page_text is PageText.PASSAGES else None
        extras = {"includeMarkdown": True} if query.page_text is PageText.MARKDOWN else {}
        request = PageRequest(link, query.narrowing, question, query.max_characters, extras=extras)
        deadline = started + min(longest, query.read_seconds or longest)
        if type(given) is str and policy.pages.to_fetch(link).allowed:
            page = await in_turns(partial(filter_page, link, {"text": given}, policy), len(given))
            blocks, _ = await in_turns(partial(excerpt, page.reply, request), len(given))
            return row | {"content": blocks["text"]}
        try:
            async with slots:
                return row | {
                    "content": (await reader.read_beside(context, request, deadline)).markdown
                }
        except UrlRefused as refusal:
            # Reading may be held to stricter rules than this search is.
            own = context.client.policy.enforced[query.endpoint].narrowed(query.narrowing)
            verdict = own.pages.to_fetch(refusal.url)
            return verdict if verdict.host and not verdict.allowed else row
        except GatewayError:
            return row

    async def add_to(result: Result) -> None:
        query, name = result.query, result.query.endpoint.rows or ""
        rows = [row for row in result.blocks.get(name, ()) if type(row) is dict]
        top = (with_page(query, row, True) for row in rows[: query.read_pages])
        outcomes = await asyncio.gather(*top)
        outcomes += [await with_page(query, row, False) for row in rows[query.read_pages :]]
        result.blocks[name] = [row for row in outcomes if isinstance(row, dict)]
        for row, outcome in zip(rows, outcomes, strict=True):
            if isinstance(outcome, Verdict):
                result.decisions.overturn(row["link"], outcome)

    await asyncio.gather(*(add_to(result) for result in results if result.query.read_pages))
    context.caller.check_present()
