"""The `search`, `read` and `ask` commands, which each run one request in this process."""

import os
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvloop

from gateway.answers.question import Answer, Evidence, Question
from gateway.api.protocols.answer import render_answer
from gateway.api.protocols.serper import parse_query, render_page, render_result
from gateway.cli import UsageError, options, serving
from gateway.cli.output import print_json, printable
from gateway.config.snapshot import Client
from gateway.core.endpoints import ENDPOINTS, SEARCH, Endpoint
from gateway.core.errors import GatewayError
from gateway.limits.quota import Quota
from gateway.policy.decisions import Fate
from gateway.policy.explain import as_link
from gateway.policy.policy import Policy
from gateway.query import PageQuery, Query
from gateway.request import Request
from gateway.result import Page, Result
from gateway.runtime import Gateway
from gateway.steps import summarize

_CLIENT = "(command line)"


def search(arguments: Namespace) -> None:
    work = partial(run_search, ENDPOINTS[arguments.endpoint], arguments.query)
    result, request = _run_once(arguments, work)
    if arguments.json:
        print_json(render_result(result, request.snapshot))
    else:
        print_result(result, request)


def read(arguments: Namespace) -> None:
    query = PageQuery(as_link(arguments.url), question=arguments.query, whole=arguments.whole)
    page, request = _run_once(arguments, partial(read_page, query))
    if arguments.json:
        print_json(render_page(page, request.snapshot))
    else:
        print("\n".join(map(printable, page.text.splitlines())))


def ask(arguments: Namespace) -> None:
    def note(text: str) -> None:
        print(printable(text), file=sys.stderr)

    async def show(text: str) -> None:
        if not arguments.json:
            print("\n".join(map(printable, text.split("\n"))), end="", flush=True)

    async def work(gateway: Gateway, request: Request) -> tuple[Answer, Evidence]:
        question = Question(Query(SEARCH, arguments.question))
        evidence = await gateway.answerer.gather(request, question, note)
        for problem in evidence.failed:
            note(f"Note: {problem}")
        return await gateway.answerer.write(request, evidence, show), evidence

    (answer, evidence), request = _run_once(arguments, work)
    if arguments.json:
        print_json(render_answer(answer, evidence, request))
    else:
        lines = [printable(f"[{each.n}] {each.title}  {each.link}") for each in answer.sources]
        print("", "", *lines or ["This answer cites no source."], sep="\n")


def _run_once[T](
    arguments: Namespace, work: Callable[[Gateway, Request], Awaitable[T]]
) -> tuple[T, Request]:
    """Start a gateway with no listeners, run one request on it, and stop it."""
    gateway = serving.build(options.loader(arguments))
    policy = options.policy(arguments, gateway.config.snapshot.policies)

    async def run() -> tuple[T, Request]:
        async with gateway.running(audit=False, serving=False):
            with command_request(gateway, policy) as request:
                return await work(gateway, request), request

    return uvloop.run(run())


@contextmanager
def command_request(gateway: Gateway, policy: Policy) -> Iterator[Request]:
    """Make a request that is treated like any caller's, but counts against no client."""
    request = gateway.new_request(_CLIENT)
    request.client = Client(_CLIENT, policy, Quota(_CLIENT))
    request.memory.leave_room = False
    if request.snapshot.forwards_keys:
        request.upstream_key = os.environ.get("SERPER_API_KEY", "").strip()
        if not request.upstream_key:
            raise UsageError("this gateway forwards callers' keys, so set SERPER_API_KEY to yours")
    with request.memory:
        yield request


async def run_search(endpoint: Endpoint, text: str, gateway: Gateway, request: Request) -> Result:
    (result,) = await gateway.searcher.search(request, [parse_query(endpoint, {"q": text})])
    return result


async def read_page(query: PageQuery, gateway: Gateway, request: Request) -> Page:
    """Read a page. A refusal names its rule, which an agent would not be told."""
    try:
        (page,) = await gateway.reader.read(request, [query])
    except GatewayError as error:
        for host, reason in list(summarize(request.steps).refused)[:1]:
            error.message += f" ({host}: {reason})" if host else ""
        raise
    return page


def print_result(result: Result, request: Request) -> None:
    """Print the rows that were kept, then what the policy moved or removed, and why."""
    totals, candidates = summarize(request.steps), list(result.decisions.candidates())
    removed = [each for each in candidates if each.fate in (Fate.REFUSED, Fate.UNRESOLVED)]
    for row in result.blocks.get(result.query.endpoint.rows or "", ()):
        print(f"  kept     {describe(row)}")
    moved = [each for each in candidates if each.verdict.rank]
    for label, group in (("moved", moved), ("removed", removed)):
        for each in group:
            print(f"  {label:9}{describe({'link': each.link, 'title': each.title})}")
            print(f"  {'':9}{printable(each.verdict.reason)}")
    in_rows = {(each.verdict.host, each.verdict.reason) for each in removed}
    for host, reason in totals.refused:
        if (host, reason) not in in_rows:
            print(f"  removed  {host or 'content'} elsewhere in the reply: {printable(reason)}")
    for host, reason in totals.would_refuse:
        print(f"  would remove {host or 'content'}: {printable(reason)}")
    print(
        f"{totals.delivered} kept and {len(removed)} removed by policy "
        f"{request.client.policy.name}; credits spent at {totals.upstream}: {totals.credits:g}"
    )


def describe(row: Any) -> str:
    """Summarize a row of any endpoint in one line."""
    if not isinstance(row, dict):
        return printable(row)[:200]
    link = row.get("link") or row.get("website") or ""
    return printable(f"{str(link)[:120]}  {str(row.get('title') or row.get('value') or '')[:70]}")
