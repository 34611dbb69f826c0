import os
from argparse import Namespace
from typing import Any

import orjson

from gateway.api.params import parse_request
from gateway.cli import UsageError, options, printable, serving
from gateway.config.snapshot import Client
from gateway.endpoints import ENDPOINTS, Endpoint
from gateway.observe.record import Record
from gateway.pipeline import Answer, Call
from gateway.policy.policy import Policy
from gateway.runtime import Gateway
from gateway.state.quota import Quota
from gateway.upstream.model import Errand


def run(arguments: Namespace) -> int:
    gateway, endpoint = Gateway(options.loader(arguments)), ENDPOINTS[arguments.endpoint]
    policy = options.policy(arguments, gateway.config.snapshot.policies)

    async def once() -> tuple[Answer, Record]:
        async with gateway.running(audit=False):
            return await search(gateway, policy, endpoint, arguments.query)

    answer, record = serving.run(once())
    if arguments.json:
        print(orjson.dumps(orjson.loads(answer.body), option=orjson.OPT_INDENT_2).decode())
    else:
        show(answer, record, endpoint)
    return 0


async def search(
    gateway: Gateway, policy: Policy, endpoint: Endpoint, query: str
) -> tuple[Answer, Record]:
    """One search through the same pipeline as any caller's, counted against no client."""
    snapshot, key = gateway.config.snapshot, None
    if snapshot.forwards_keys and not (key := os.environ.get("SERPER_API_KEY", "").strip()):
        raise UsageError("this gateway forwards callers' keys, so set SERPER_API_KEY to yours")
    client = Client("(command line)", policy, Quota("(command line)"))
    record = Record(endpoint.name, snapshot.version, client=client.name, policy=policy.name)
    call = Call(snapshot, client, Errand(record, gateway.via, key))
    answer = await gateway.pipeline.search(call, parse_request(endpoint, {"q": query}, {}))
    gateway.record(record)
    return answer, record


def show(answer: Answer, record: Record, endpoint: Endpoint) -> None:
    for row in orjson.loads(answer.body).get(endpoint.rows or "", ()):
        print(f"  kept     {describe(row)}")
    for row, verdict in answer.removed:
        print(f"  removed  {describe(row)}\n           {printable(verdict.reason)}")
    in_rows = {(verdict.host, verdict.reason) for _, verdict in answer.removed}
    for host, reason in record.refused:
        if (host, reason) not in in_rows:
            print(f"  removed  {host or 'content'} elsewhere in the reply: {printable(reason)}")
    for host, reason in record.would_refuse:
        print(f"  would remove {host or 'content'}: {printable(reason)}")
    print(
        f"{record.delivered} kept and {len(answer.removed)} removed by policy {record.policy}; "
        f"credits spent at {record.upstream}: {record.credits:g}"
    )


def describe(row: Any) -> str:
    if not isinstance(row, dict):
        return printable(row)[:200]
    link = row.get("link") or row.get("website") or ""
    return printable(f"{str(link)[:120]}  {str(row.get('title') or row.get('value') or '')[:70]}")
