"""Exa's API."""

from functools import partial
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field
from starlette.responses import Response
from starlette.types import ASGIApp

from gateway.answers.question import Answer, Question
from gateway.api.events import Emit, Events
from gateway.api.forms import Count, Day, Domains, Form, Text, recency
from gateway.api.messages import json_response
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, iso_date, reply, score, status_of
from gateway.config.schema import one_or_more
from gateway.core.endpoints import ANSWER, NEWS, SCRAPE, SEARCH, Json
from gateway.core.errors import GatewayError
from gateway.core.turns import in_turns
from gateway.query import Feature, PageQuery, PageText, Query, count_for
from gateway.reader.passages import DEFAULT_CHARACTERS, GAP, best_passages
from gateway.request import Request
from gateway.runtime import Gateway

MAX_PAGES = 20
_FIELDS = {Feature.COUNTRY: "userLocation", Feature.DATES: "startPublishedDate"}


class ExaExcerpt(Form):
    maxCharacters: int | None = Field(default=None, ge=1)
    query: Text | None = None


def _expand_flag(value: Any) -> Any:
    """Read `true` as an excerpt with no options, and `false` as no excerpt."""
    return {} if value is True else None if value is False else value


class ExaContents(Form):
    text: Annotated[ExaExcerpt | None, BeforeValidator(_expand_flag)] = None
    highlights: Annotated[ExaExcerpt | None, BeforeValidator(_expand_flag)] = None
    # The SDKs ask for text on every plain search, so one slow site must not hold it for long.
    livecrawlTimeout: int = Field(default=4000, ge=1, le=300_000)


class ExaPages(ExaContents):
    urls: Annotated[list[Text], Field(max_length=100), one_or_more] = Field(
        validation_alias=AliasChoices("urls", "ids")
    )


class ExaSearch(Form):
    query: Text
    numResults: Count = 10
    includeDomains: Domains = ()
    excludeDomains: Domains = ()
    startPublishedDate: Day | None = None
    endPublishedDate: Day | None = None
    userLocation: Text | Json | None = None
    contents: ExaContents | None = None


class ExaAnswer(Form):
    query: Text
    stream: bool = False
    text: bool = False


async def search(gateway: Gateway, request: Request) -> Response:
    form = ExaSearch.from_body(request)
    options, wanted, place = form.options, form.contents, form.userLocation
    is_news = options.get("category") == "news" and options.pop("category")
    if isinstance(place, dict):
        options["userLocation"] = place
    reads = wanted is not None and bool(wanted.text or wanted.highlights)
    query = Query(
        NEWS if is_news else SEARCH,
        form.query,
        count_for(form.numResults),
        form.numResults,
        country=place.lower() if isinstance(place, str) else None,
        dates=recency(None, form.startPublishedDate, form.endPublishedDate),
        narrowing=await form.narrowing("includeDomains", "excludeDomains"),
        read_pages=MAX_PAGES if reads else 0,
        read_seconds=wanted.livecrawlTimeout / 1000 if wanted else None,
        page_text=PageText.MARKDOWN,
        vendor="exa",
        extras=options,
    )
    (result,) = await gateway.searcher.search(request, [query])
    rows, ignored = [], ignored_in(result, _FIELDS)
    for rank, row in enumerate(result.rows):
        shown = {"id": row.link, "url": row.link, "title": row.title, "score": score(rank)}
        shown |= {"publishedDate": iso_date(row.date)}
        if wanted and reads:
            # Clients fail on a row with no text.
            shown |= await _excerpts(row.content or row.snippet, wanted, form.query)
            ignored += [] if row.content else ["contents"]
        rows.append(shown | row.native)
    ignored += [f"contents.{name}" for name in wanted.options] if wanted else []
    return reply({"requestId": request.id, "results": rows}, ignored)


async def contents(gateway: Gateway, request: Request) -> Response:
    form = ExaPages.from_body(request)
    form.text = form.text or (None if form.highlights else ExaExcerpt())
    await request.count(len(form.urls))
    queries = [PageQuery(url, extras={"includeMarkdown": True}) for url in form.urls]
    rows, statuses = [], list[Json]()
    for url, page in zip(form.urls, await gateway.reader.read_each(request, queries), strict=True):
        if isinstance(page, GatewayError):
            error = {"tag": page.code.upper(), "httpStatusCode": page.status}
            statuses.append({"id": url, "status": "error", "error": error})
        else:
            statuses.append({"id": url, "status": "success"})
            shown = await _excerpts(page.markdown, form, page.title)
            rows.append({"id": url, "url": url, "title": page.title, **shown})
    content = {"requestId": request.id, "results": rows, "statuses": statuses}
    return reply(content, form.options)


async def answer(gateway: Gateway, request: Request) -> ASGIApp:
    form = ExaAnswer.from_body(request)
    evidence = await gateway.answerer.gather(request, Question(Query(SEARCH, form.query)))
    # Exa's citations have no numbers, so markers must match their places in the list.
    write = partial(gateway.answerer.write, request, evidence, renumber=True)
    if not form.stream:
        written = await write()
        return reply({"answer": written.text, "citations": _citations(written, form)}, form.options)

    async def stream(emit: Emit) -> None:
        written = await write(lambda text: emit("", {"choices": [{"delta": {"content": text}}]}))
        await emit("", {"citations": _citations(written, form)})

    return Events(stream)


def _citations(written: Answer, form: ExaAnswer) -> list[Json]:
    return [
        {"id": each.link, "url": each.link, "title": each.title}
        | ({"text": each.text} if form.text else {})
        for each in written.sources
    ]


async def _excerpts(text: str, wanted: ExaContents, question: str) -> Json:
    shown: Json = {"text": text[: wanted.text.maxCharacters]} if wanted.text else {}
    if asked := wanted.highlights:
        limit = asked.maxCharacters or DEFAULT_CHARACTERS
        choose = partial(best_passages, text, asked.query or question, limit)
        shown["highlights"] = (await in_turns(choose, len(text))).split(GAP)
    return shown


PROTOCOL = Protocol(
    [
        Operation("/search", SEARCH.name, search, form=ExaSearch),
        Operation("/contents", SCRAPE.name, contents, form=ExaPages),
        Operation("/answer", ANSWER.name, answer, form=ExaAnswer),
    ],
    vendor="exa",
    prefixes=["/exa"],
    error=lambda error: json_response({"error": error.message}, status_of(error)),
)
