"""Questions about policies: one URL's verdict, what report mode flagged, and a draft's replay."""

import asyncio
import re
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from weakref import WeakSet

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from gateway.api.admin.console.overview import SHOWN, shown
from gateway.api.admin.console.reading import days_of, read
from gateway.api.body import read_body
from gateway.api.messages import json_response, parameters
from gateway.core.endpoints import ENDPOINTS, Json
from gateway.core.errors import bad_request
from gateway.core.pool import Memory
from gateway.history import usage
from gateway.history.database import Database
from gateway.history.totals import Kind
from gateway.policy.explain import explain
from gateway.runtime import Gateway

_MAX_FAULTS = 20_000
_replaying: WeakSet[Gateway] = WeakSet()


async def explained(gateway: Gateway, request: Request) -> Response:
    query, policies = parameters(request.scope["query_string"]), gateway.config.snapshot.policies
    policy = policies.by_name.get(query.get("policy", policies.default_name))
    endpoint = ENDPOINTS.get(query.get("endpoint", "search"))
    if policy is None or endpoint is None or not query.get("url", "").strip():
        raise bad_request("give a url, and a policy and endpoint that exist")
    return json_response(explain(policy, endpoint, query["url"]))


async def reported(gateway: Gateway, request: Request) -> Response:
    days = days_of(request)

    def work(database: Database) -> Json:
        found = {"days": [shown(each) for each in usage.by_period(database, Kind.TEAM, days)]}
        for kind in (Kind.HOST, Kind.CLIENT):
            totals = usage.by_name(database, kind, days, "would_remove", SHOWN)
            found[f"{kind}s"] = [shown(each) for each in totals if each.would_remove]
        return found

    return json_response(await read(gateway, work))


async def replayed(gateway: Gateway, request: Request) -> Response:
    """The body is the draft. Each line of the reply is its `progress`, `report` or `error`."""
    given = parameters(request.scope["query_string"])
    with Memory(gateway.memory) as memory:
        draft = await read_body(request.scope, request.receive, memory)
    options = [f"--{name}={given[name]}" for name in ("since", "policy") if given.get(name)]
    if not "".join(options).isprintable():
        raise bad_request("since and policy must be plain text")
    lines = (orjson.dumps(each) + b"\n" async for each in _replay(gateway, draft, options))
    return StreamingResponse(lines, media_type="application/x-ndjson")


async def _replay(gateway: Gateway, draft: bytes, options: list[str]) -> AsyncIterator[Json]:
    """In a process of its own, which takes no time or memory from searches."""
    if gateway in _replaying:
        yield {"error": "Another replay is running. Try again when it has finished."}
        return
    # With -P, no module is taken from the working directory.
    command = [sys.executable, "-P", "-m", "gateway", "replay", "-", "--json", "--progress"]
    command += [f"--config={gateway.config.path}", *options]
    _replaying.add(gateway)
    process = None
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        assert process.stdin
        assert process.stdout
        assert process.stderr
        process.stdin.write(draft)
        process.stdin.close()
        report, said = asyncio.ensure_future(process.stdout.read()), b""
        while piece := await process.stderr.read(65_536):
            said = (said + piece)[-_MAX_FAULTS:]
            if shares := re.findall(rb"\] (\d+)%", piece):
                yield {"progress": int(shares[-1])}
        if await process.wait():
            yield {"error": said.decode(errors="replace").rpartition("\r")[2].strip()}
        else:
            yield {"report": orjson.Fragment((await report).replace(b"\n", b""))}
    finally:
        _replaying.discard(gateway)
        if process and process.returncode is None:
            process.kill()
