"""An answer: plan, search and read under the caller's policy, and only then write."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import replace
from datetime import datetime
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import orjson

from gateway.answers import evidence as chosen
from gateway.answers import plan
from gateway.answers.citations import Citations
from gateway.answers.question import Answer, Evidence, Question, Source
from gateway.config.answer import Model
from gateway.core.endpoints import ANSWER, SEARCH
from gateway.core.errors import GatewayError, outcome_of
from gateway.core.turns import in_turns
from gateway.guard import Screen
from gateway.outbound.cache import Cache
from gateway.policy.decisions import Decisions
from gateway.policy.guard import Action
from gateway.query import PageText
from gateway.reader.reader import Reader
from gateway.request import RequestContext
from gateway.result import Result, Row
from gateway.search.fusion import fuse
from gateway.search.pages import add_pages
from gateway.search.searcher import Searcher
from gateway.step import Step

if TYPE_CHECKING:
    from gateway.answers.chat import Chat

NO_SOURCE = "No source that the policy allows was found for this question."
_WORKING_BYTES = 500_000


async def _unheard(text: str) -> None:
    pass


class Answerer:
    """Its methods raise GatewayError."""

    def __init__(self, searcher: Searcher, reader: Reader, cache: Cache) -> None:
        self._searcher = searcher
        self._reader = reader
        self._cache = cache
        self._chat: asyncio.Task[Chat] | None = None

    async def aclose(self) -> None:
        if self._chat:
            await (await self._chat).aclose()

    def begin(self, context: RequestContext) -> None:
        """Check that the caller may have an answer, and start its one deadline."""
        snapshot = context.snapshot
        for endpoint in (ANSWER, SEARCH):
            context.client.policy.for_endpoint(endpoint)
        context.caller.memory.take(_WORKING_BYTES)
        seconds = snapshot.server.deadline_seconds or snapshot.answer.deadline_seconds
        context.caller.deadline = time.monotonic() + min(seconds, snapshot.answer.deadline_seconds)
        if snapshot.model and not self._chat:
            # The SDK takes a second to import, which the searches can hide.
            self._chat = asyncio.create_task(asyncio.to_thread(_new_chat))

    async def gather(
        self, context: RequestContext, question: Question, note: Callable[[str], object] = str
    ) -> Evidence:
        """`note` is told of each stage."""
        self.begin(context)
        screen = Screen(context)
        (query,) = await screen.queries([question.query])
        question = Question(query, screen.text(question.context))
        settings, queries = context.snapshot.answer, await self._plan(context, question)
        note(f"Searching for: {'; '.join(queries)}")
        results, failed = await self._search(context, question, queries)
        rows = fuse([result.blocks for result in results], SEARCH).get("organic", [])
        reading = replace(question.query, read_pages=settings.read_pages, page_text=PageText.PLAIN)
        merged = Result(
            reading, {"organic": rows[: settings.max_results]}, Decisions(), results[0].origin
        )
        note(f"Reading the top pages of {len(merged.rows)} results")
        await add_pages(self._reader, context, [merged])
        unread = sum(
            step.beside and step.outcome not in ("ok", "policy_denied") for step in context.steps
        )
        failed += [f"{unread} of the pages could not be read"] if unread else []
        evidence = await self.choose(context, question, merged.rows, queries)
        return evidence._replace(failed=failed)

    async def choose(
        self,
        context: RequestContext,
        question: Question,
        rows: Sequence[Row],
        queries: Sequence[str],
    ) -> Evidence:
        about = " ".join([question.query.text, *queries])
        budget = context.snapshot.answer.max_prompt_characters
        masked = partial(Screen(context).masked, least=Action.REDACT)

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
        context: RequestContext,
        evidence: Evidence,
        sink: Callable[[str], Awaitable[None]] = _unheard,
        *,
        renumber: bool = False,
    ) -> Answer:
        """`sink` gets each piece of the text once it has been checked."""
        model, citations = context.snapshot.model, Citations(evidence.sources, renumber=renumber)

        async def check(piece: str) -> None:
            if text := citations.feed(piece):
                await sink(text)

        if model and evidence.sources:
            prompts = (
                model.answer_prompt or chosen.PROMPT,
                chosen.message_of(evidence, _today(context)),
            )
            await (await self._client()).complete(model, prompts, _step(context, 1), check)
        else:
            await check(chosen.extract_of(evidence) or NO_SOURCE)
        if last := citations.end():
            await sink(last)
        cited = await in_turns(citations.cited, sum(len(each.text) for each in evidence.sources))
        return Answer(citations.text, "model" if model and evidence.sources else "extract", cited)

    async def _plan(self, context: RequestContext, question: Question) -> list[str]:
        text, model = question.query.text.strip(), context.snapshot.model
        if model is None or (plan.is_simple(text) and not question.context):
            return [text]
        limit = context.snapshot.answer.max_queries
        given = {"today": _today(context), "max_queries": limit, "context": question.context}
        prompts = (
            model.planner_prompt or plan.PROMPT,
            orjson.dumps(given | {"question": text}).decode(),
        )
        key = hashlib.sha256(
            orjson.dumps(["plan", model.base_url, model.name, prompts])
        ).hexdigest()
        stored = None if context.caller.fresh else await self._cache.get(key)
        reply = stored or await self._ask_for_plan(context, model, prompts)
        queries = plan.queries_in(reply.decode(errors="replace"), limit)
        if queries and not (stored or context.caller.private):
            self._cache.put(key, reply)
        return queries or [text]

    async def _ask_for_plan(
        self, context: RequestContext, model: Model, prompts: tuple[str, str]
    ) -> bytes:
        pieces: list[str] = []

        async def keep(piece: str) -> None:
            pieces.append(piece)

        schema = {"name": "plan", "strict": True, "schema": plan.Plan.model_json_schema()}
        form = {"type": "json_schema", "json_schema": schema}
        # The question itself is a good enough plan, so a slow planner gets a third of the time.
        with suppress(GatewayError):
            chat = await self._client()
            await chat.complete(model, prompts, _step(context, 1 / 3), keep, response_format=form)
        context.caller.check_present()
        return "".join(pieces).encode(errors="replace")

    async def _search(
        self, context: RequestContext, question: Question, queries: Sequence[str]
    ) -> tuple[list[Result], list[str]]:
        asked = ([replace(question.query, text=text)] for text in queries)
        searches = (outcome_of(self._searcher.search(context, each)) for each in asked)
        outcomes = await asyncio.gather(*searches)
        errors = [each for each in outcomes if isinstance(each, GatewayError)]
        if len(errors) == len(outcomes):
            raise errors[0]
        results = [each[0] for each in outcomes if isinstance(each, list)]
        return results, [f"a search failed: {error.code}" for error in errors]

    async def _client(self) -> Chat:
        assert self._chat
        return await asyncio.shield(self._chat)


def _new_chat() -> Chat:
    chat: Chat = import_module("gateway.answers.chat").Chat()
    import_module("openai.resources.chat")
    return chat


def _step(context: RequestContext, share: float) -> Step:
    """For a model's call, which may take this share of the time that is left."""
    now = time.monotonic()
    assert context.caller.deadline
    context.steps.append(
        Step(context.caller, ANSWER, (), now + (context.caller.deadline - now) * share)
    )
    return context.steps[-1]


def _today(context: RequestContext) -> str:
    return datetime.now(context.snapshot.answer.timezone).date().isoformat()
