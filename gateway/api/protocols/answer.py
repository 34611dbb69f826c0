"""The gateway's own /answer."""

from functools import partial

from pydantic import AliasChoices, Field
from starlette.types import ASGIApp

from gateway.answers.question import Answer, Evidence, Question, Source
from gateway.api.events import Emit, Events
from gateway.api.forms import Domains, Form, Text
from gateway.api.messages import parse_json, wrong_base_url
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import reply
from gateway.core.endpoints import ANSWER, SEARCH, Json
from gateway.providers.tbs import parse_tbs
from gateway.query import MAX_TEXT, Query
from gateway.request import Request
from gateway.runtime import Gateway
from gateway.steps import summarize


class AnswerForm(Form):
    q: Text
    context: str = Field(default="", max_length=MAX_TEXT)
    stream: bool = False
    gl: Text | None = None
    hl: Text | None = None
    tbs: Text | None = None
    includeDomains: Domains = Field(
        default=(), validation_alias=AliasChoices("includeDomains", "include_domains")
    )
    excludeDomains: Domains = Field(
        default=(), validation_alias=AliasChoices("excludeDomains", "exclude_domains")
    )


async def answer(gateway: Gateway, request: Request) -> ASGIApp:
    given = parse_json(request.body)
    if isinstance(given, dict) and "query" in given and "q" not in given:
        raise wrong_base_url("/exa")
    form = AnswerForm.of(given)
    narrowed = await form.narrowing("includeDomains", "excludeDomains")
    dates, _ = parse_tbs(form.tbs or "")
    query = Query(
        SEARCH, form.q, country=form.gl, language=form.hl, dates=dates, narrowing=narrowed
    )
    evidence = await gateway.answerer.gather(request, Question(query, form.context))
    write = partial(gateway.answerer.write, request, evidence)
    if not form.stream:
        return reply(render_answer(await write(), evidence, request), form.options)

    async def stream(emit: Emit) -> None:
        sources = [_render_source(each) for each in evidence.sources]
        await emit("sources", {"sources": sources, "queries": evidence.queries})
        written = await write(lambda text: emit("delta", {"text": text}))
        await emit("done", render_answer(written, evidence, request))

    return Events(stream)


def render_answer(written: Answer, evidence: Evidence, request: Request) -> Json:
    sources = [_render_source(each) | {"quote": each.text} for each in written.sources]
    content: Json = {"answer": written.text, "mode": written.mode, "cited": bool(sources)}
    content |= {"queries": evidence.queries, "credits": summarize(request.steps).credits}
    return content | {"sources": sources} | ({"failed": evidence.failed} if evidence.failed else {})


def _render_source(source: Source) -> Json:
    return {"n": source.n, "title": source.title, "link": source.link}


PROTOCOL = Protocol([Operation("/answer", ANSWER.name, answer, form=AnswerForm)])
