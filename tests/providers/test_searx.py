"""The SearXNG adapter against a real server: Debian's searx, with one engine that is ours."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.support import missing, reserved_port, until
from tests.support.gateway import upstream_table
from tests.support.upstream import Answer

OK, BAD = "https://ok.example/a", "https://bad.example/a"
EXAMPLE = Path("/usr/share/doc/searx/examples/settings.yml")


@pytest.fixture
async def searx(stack, tmp_path, upstream):
    if not shutil.which("searx-run"):
        missing("searx is not installed")
    settings = yaml.safe_load(EXAMPLE.read_text())
    settings["server"] |= {"secret_key": "test", "port": (port := reserved_port())}
    settings["engines"] = [
        {"name": "stub", "shortcut": "st", "engine": "json_engine", "enable_http": True}
        | {"paging": True, "categories": "general,news", "timeout": 20}
        | {"search_url": upstream.url + "/?q={query}&p={pageno}", "results_query": "r"}
        | {"url_query": "u", "title_query": "t", "content_query": "c"}
    ]
    (tmp_path / "searx.yml").write_text(yaml.safe_dump(settings))
    process = await asyncio.create_subprocess_exec(
        "searx-run", env=os.environ | {"SEARX_SETTINGS_PATH": str(tmp_path / "searx.yml")}
    )
    stack.push_async_callback(process.wait)
    stack.callback(process.kill)

    async def listening():
        with suppress(OSError):
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return True

    await until(listening, 60)
    return f"http://127.0.0.1:{port}"


async def test_a_real_server_is_searched_paged_and_kept_from_its_commands(searx, start, upstream):
    gateway = await start(upstreams=upstream_table("main", searx, 'provider = "searxng"', key=None))
    upstream.answers({"r": [{"u": link, "t": "T", "c": "S"} for link in (BAD, OK)]})
    assert await gateway.links("fox", page=2) == [OK]
    assert upstream.seen[-1].query == {"q": "(fox) -site:bad.example", "p": "2"}
    assert (await gateway.post("/news", {"q": "fox"})).json()["news"][0]["link"] == OK

    assert await gateway.links("fox !!g !st :de <1 x") == [OK]
    assert upstream.seen[-1].query["q"] == "(fox g st de 1 x) -site:bad.example"

    upstream.answers(Answer(b"broken", 500))
    response = await gateway.search()
    assert (response.status_code, "unresponsive" in response.text) == (502, True)
