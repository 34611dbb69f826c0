"""The other vendors' unmodified clients. Run by `make test-clients`."""

import pytest

from gateway.cli import main
from tests.clients.test_real_clients import HERE, PYTHON, run
from tests.server.test_tls import TLS
from tests.support import ROOT
from tests.support.gateway import client
from tests.support.upstream import page
from tests.support.web import PROSE, Web, html

SDKS, NODE = (
    (ROOT / ".venv-vendors/bin/python", HERE / "vendors.py"),
    ("node", HERE / "vendors.cjs"),
)
LANGCHAIN = PYTHON, HERE / "vendors.py"
TAVILY = "InvalidAPIKeyError", "UsageLimitExceededError", "ForbiddenError"
# What each raises for a wrong key, a spent limit and a refusal.
CLIENTS = {
    "tavily_python": (SDKS, TAVILY),
    "tavily_async": (SDKS, TAVILY),
    "pydantic_ai": (SDKS, TAVILY),
    "langchain_tavily": (SDKS, ["ValueError"] * 3),
    "exa_py": (SDKS, ["ValueError"] * 3),
    "exa_answers": (SDKS, ["ValueError"] * 3),
    "tavily_answers": (SDKS, TAVILY),
    "firecrawl_py": (SDKS, ["UnauthorizedError", "RateLimitError", "WebsiteNotSupportedError"]),
    "perplexityai": (SDKS, ["AuthenticationError", "RateLimitError", "PermissionDeniedError"]),
    "langchain_exa": (LANGCHAIN, ["ValueError"] * 3),
    "langchain_brave": (LANGCHAIN, ["Exception"] * 3),
    "langchain_searxng": (LANGCHAIN, ["ValueError"] * 3),
    "tavily_js": (NODE, ["Error"] * 3),
    "exa_js": (NODE, ["ExaError"] * 3),
    "tavily_mcp": (NODE, ["Error"] * 3),
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", CLIENTS)
async def test_it_searches_reads_and_raises_its_own_errors(
    site, spawn, upstream, new_upstream, name
):
    web, (command, errors) = Web(await new_upstream()), CLIENTS[name]
    ok, bad = web.url("ok/a"), web.url("bad/a")
    web["ok/a"], web["bad/a"] = html(), html("TAINTED")
    upstream.answers(lambda seen: [page(bad, ok)] * 2 if seen.body[:1] == b"[" else page(bad, ok))
    main(["cert", str(site.folder / "tls"), "--for", "tavily"])
    site.write("policies/barred.toml", 'allow_all = true\nendpoints = ["maps"]')
    clients = (
        client("agent"),
        client("spent", "requests_per_day = 2"),
        client("barred", 'policy = "barred"'),
    )
    site.configure(*clients, server=TLS, reader=web.reader())
    gateway = await spawn()
    await gateway.statuses(2, "spent")

    got = await run(site, gateway, (*command, name), PAGE=ok, DENIED_PAGE=bad)
    assert (ok in got["search"], "bad.example" in got["search"]) == (True, False), got
    assert "raised" not in got["search"]
    if "read" in got:
        assert PROSE.strip() in got["read"]
        assert "TAINTED" not in got["denied"]
    raised = [got[key].partition(":")[0] for key in ("wrong", "spent", "barred")]
    assert raised == [f"raised {error}" for error in errors], got
    assert web.sites <= {"ok"}
