"""The console's replay of past requests under a draft policy."""

import asyncio
import re
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from weakref import WeakSet

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from gateway.api.body import read_body, reserve_body
from gateway.api.messages import parameters
from gateway.core.endpoints import Json
from gateway.core.errors import bad_request
from gateway.core.pool import Memory
from gateway.runtime import Gateway

_MAX_STDERR_BYTES = 20_000
_replaying: WeakSet[Gateway] = WeakSet()


async def replay(gateway: Gateway, request: Request) -> Response:
    """Replay the draft in the body. Each line of the reply has `progress`, `report` or `error`."""
    given = parameters(request.scope["query_string"])
    with Memory(gateway.memory) as memory:
        draft = await read_body(request.receive, memory, reserve_body(request.scope, memory))
    options = [f"--{name}={given[name]}" for name in ("since", "policy") if given.get(name)]
    if not "".join(options).isprintable():
        raise bad_request("since and policy must be plain text")
    lines = (orjson.dumps(each) + b"\n" async for each in _run(gateway, draft, options))
    return StreamingResponse(lines, media_type="application/x-ndjson")


async def _run(gateway: Gateway, draft: bytes, options: list[str]) -> AsyncIterator[Json]:
    """Run `serpgate replay` as a subprocess, so that it takes no time or memory from searches."""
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
        report, stderr = asyncio.ensure_future(process.stdout.read()), b""
        while piece := await process.stderr.read(65_536):
            stderr = (stderr + piece)[-_MAX_STDERR_BYTES:]
            if shares := re.findall(rb"\] (\d+)%", piece):
                yield {"progress": int(shares[-1])}
        if await process.wait():
            yield {"error": stderr.decode(errors="replace").rpartition("\r")[2].strip()}
        else:
            yield {"report": orjson.Fragment((await report).replace(b"\n", b""))}
    finally:
        _replaying.discard(gateway)
        if process and process.returncode is None:
            process.kill()
