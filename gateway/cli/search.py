from argparse import Namespace
from typing import Any

import orjson

from gateway.api.protocols.serper import render_result
from gateway.api.protocols.serper_fields import parse_query
from gateway.cli import options, printable, serving
from gateway.cli.request import own_request
from gateway.core.endpoints import ENDPOINTS, Endpoint
from gateway.policy.decisions import Fate
from gateway.request import Request
from gateway.result import Result
from gateway.runtime import Gateway
from gateway.steps import summarize


def run(arguments: Namespace) -> int:
    gateway, endpoint = serving.build(options.loader(arguments)), ENDPOINTS[arguments.endpoint]
    policy = options.policy(arguments, gateway.config.snapshot.policies)

    async def once() -> None:
        async with gateway.running(audit=False, serving=False):
            with own_request(gateway, policy) as request:
                result = await search(gateway, request, endpoint, arguments.query)
        if arguments.json:
            reply = render_result(result, request.snapshot)
            print(orjson.dumps(reply, option=orjson.OPT_INDENT_2).decode())
        else:
            show(result, request)

    serving.run(once())
    return 0


async def search(gateway: Gateway, request: Request, endpoint: Endpoint, text: str) -> Result:
    (result,) = await gateway.searcher.search(request, [parse_query(endpoint, {"q": text})])
    return result


def show(result: Result, request: Request) -> None:
    totals, candidates = summarize(request.steps), list(result.decisions.candidates())
    removed = [each for each in candidates if each.fate in (Fate.REFUSED, Fate.UNRESOLVED)]
    for row in result.blocks.get(result.query.endpoint.rows or "", ()):
        print(f"  kept     {describe(row)}")
    for link, title, verdict, _ in candidates:
        if verdict.rank:
            row = {"link": link, "title": title}
            print(f"  moved    {describe(row)}\n           {printable(verdict.reason)}")
    for link, title, verdict, _ in removed:
        row = {"link": link, "title": title}
        print(f"  removed  {describe(row)}\n           {printable(verdict.reason)}")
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
    if not isinstance(row, dict):
        return printable(row)[:200]
    link = row.get("link") or row.get("website") or ""
    return printable(f"{str(link)[:120]}  {str(row.get('title') or row.get('value') or '')[:70]}")
