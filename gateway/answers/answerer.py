"""An answer: plan, search and read under the caller's policy, and only then write."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from datetime import datetime
from functools import partial

import httpx
import orjson

from gateway.answers import evidence as chosen
from gateway.answers import plan
from gateway.answers.chat import ModelCall, Sink
from gateway.answers.citations import Citations
from gateway.answers.question import Answer, Evidence, Question, Source
from gateway.config.snapshot import Model
from gateway.core.endpoints import ANSWER, SEARCH
from gateway.core.errors import GatewayError, outcome_of
from gateway.core.turns import in_turns
from gateway.guard import QueryGuard
from gateway.outbound.cache import Cache
from gateway.outbound.call import send
from gateway.policy.decisions import Decisions
from gateway.policy.guard import Action
from gateway.query import PageText
from gateway.reader.reader import Reader
from gateway.request import Request
from gateway.result import Result, Row
from gateway.search.fusion import fuse
from gateway.search.pages import add_pages
from gateway.search.searcher import Searcher
from gateway.steps import Step

NO_SOURCE = "No source that the policy allows was found for this question."
_WORKING_BYTES = 500_000


async def _discard(text: str) -> None:
    pass


class Answerer:
    """Its methods raise GatewayError."""

    def __init__(
        self, searcher: Searcher, reader: Reader, cache: Cache, transport: httpx.AsyncBaseTransport
    ) -> None:
        self._searcher = searcher
        self._reader = reader
        self._cache = cache
        self._transport = transport

    def begin(self, request: Request) -> None:
        """Check that the caller may have an answer, and start its one deadline."""
        snapshot = request.snapshot
        for endpoint in (ANSWER, SEARCH):
            request.client.policy.for_endpoint(endpoint)
        request.memory.take(_WORKING_BYTES)
        seconds = snapshot.server.deadline_seconds or snapshot.answer.deadline_seconds
        request.deadline = time.monotonic() + min(seconds, snapshot.answer.deadline_seconds)

    async def gather(
        self, request: Request, question: Question, note: Callable[[str], object] = str
    ) -> Evidence:
        """Plan, search and read for a question. `note` is told of each stage."""
        self.begin(request)
        guard = QueryGuard(request)
        (query,) = await guard.queries([question.query])
        question = Question(query, guard.text(question.context))
        settings, queries = request.snapshot.answer, await self._plan(request, question)
        note(f"Searching for: {'; '.join(queries)}")
        results, failed = await self._search(request, question, queries)
        rows = fuse([result.blocks for result in results], SEARCH).get("organic", [])
        reading = replace(question.query, read_pages=settings.read_pages, page_text=PageText.PLAIN)
        merged = Result(
            reading, {"organic": rows[: settings.max_results]}, Decisions(), results[0].origin
        )
        note(f"Reading the top pages of {len(merged.rows)} results")
        await add_pages(self._reader, request, [merged])
        unread = sum(
            step.with_search and step.outcome not in ("ok", "policy_denied")
            for step in request.steps
        )
        failed += [f"{unread} of the pages could not be read"] if unread else []
        evidence = await self.choose(request, question, merged.rows, queries)
        return replace(evidence, failed=failed)

    async def choose(
        self,
        request: Request,
        question: Question,
        rows: Sequence[Row],
        queries: Sequence[str],
    ) -> Evidence:
        about = " ".join([question.query.text, *queries])
        budget = request.snapshot.answer.max_prompt_characters
        masked = partial(QueryGuard(request).masked, least=Action.REDACT)

        def choose() -> list[Source]:
            # An intranet's page can hold what must not reach the model. A cut could split a
            # value beyond recognition, so the masking comes first.
            safe = [
                replace(
                    r, title=masked(r.title), snippet=masked(r.snippet), content=masked(r.content)
                )
                for r in rows
            ]
            return chosen.sources_of(safe, about, budget)

        size = sum(len(row.content) for row in rows)
        return Evidence(question, queries, await in_turns(choose, size))

    async def write(
        self,
        request: Request,
        evidence: Evidence,
        sink: Sink = _discard,
        *,
        renumber: bool = False,
    ) -> Answer:
        """Write the answer. `sink` gets each piece of its text once that has been checked."""
        model, citations = request.snapshot.model, Citations(evidence.sources, renumber=renumber)

        async def check(piece: str) -> None:
            if text := citations.feed(piece):
                await sink(text)

        if model and evidence.sources:
            prompts = (
                model.answer_prompt or chosen.PROMPT,
                chosen.message_of(evidence, _today(request)),
            )
            await self._complete(request, model, prompts, check)
        else:
            await check(chosen.extract_of(evidence) or NO_SOURCE)
        if last := citations.end():
            await sink(last)
        cited = await in_turns(citations.cited, sum(len(each.text) for each in evidence.sources))
        return Answer(citations.text, "model" if model and evidence.sources else "extract", cited)

    async def _plan(self, request: Request, question: Question) -> list[str]:
        text, model = question.query.text.strip(), request.snapshot.model
        if model is None or (plan.is_simple(text) and not question.context):
            return [text]
        limit = request.snapshot.answer.max_queries
        given = {"today": _today(request), "max_queries": limit, "context": question.context}
        prompts = (
            model.planner_prompt or plan.PROMPT,
            orjson.dumps(given | {"question": text}).decode(),
        )
        key = hashlib.sha256(
            orjson.dumps(["plan", model.base_url, model.name, prompts])
        ).hexdigest()
        stored = None if request.fresh else await self._cache.get(key)
        reply = stored or await self._ask_for_plan(request, model, prompts)
        queries = plan.queries_in(reply.decode(errors="replace"), limit)
        if queries and not (stored or request.private):
            self._cache.put(key, reply)
        return queries or [text]

    async def _ask_for_plan(
        self, request: Request, model: Model, prompts: tuple[str, str]
    ) -> bytes:
        pieces: list[str] = []

        async def keep(piece: str) -> None:
            pieces.append(piece)

        schema = {"name": "plan", "strict": True, "schema": plan.SCHEMA}
        form = {"type": "json_schema", "json_schema": schema}
        # The question itself is a good enough plan, so a slow planner gets a third of the time.
        with suppress(GatewayError):
            await self._complete(request, model, prompts, keep, 1 / 3, response_format=form)
        request.check_present()
        return "".join(pieces).encode(errors="replace")

    async def _search(
        self, request: Request, question: Question, queries: Sequence[str]
    ) -> tuple[list[Result], list[str]]:
        asked = ([replace(question.query, text=text)] for text in queries)
        searches = (outcome_of(self._searcher.search(request, each)) for each in asked)
        outcomes = await asyncio.gather(*searches)
        errors = [each for each in outcomes if isinstance(each, GatewayError)]
        if len(errors) == len(outcomes):
            raise errors[0]
        results = [each[0] for each in outcomes if isinstance(each, list)]
        return results, [f"a search failed: {error.code}" for error in errors]

    async def _complete(
        self,
        request: Request,
        model: Model,
        prompts: tuple[str, str],
        sink: Sink,
        share: float = 1,
        **options: object,
    ) -> None:
        """Call the model, which may take this share of the time that is left."""
        now = time.monotonic()
        assert request.deadline
        request.steps.append(step := Step(ANSWER, (), now + (request.deadline - now) * share))
        await send(ModelCall(self._transport, model, prompts, step, sink, options), request, step)


def _today(request: Request) -> str:
    return datetime.now(request.snapshot.answer.timezone).date().isoformat()
