"""Real, unmodified client packages against the real gateway. Run by `make test-clients`."""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest

from gateway.cli import main
from tests.server.test_tls import TLS
from tests.support import ROOT
from tests.support.gateway import client
from tests.support.upstream import serper

HERE = Path(__file__).parent
PYTHON = ROOT / ".venv-clients" / "bin" / "python"
IN_PYTHON = ("langchain", "langchain_async", "smolagents", "haystack", "crewai", "litellm", "mcp")
COMMANDS = {name: (PYTHON, HERE / "agent.py", name) for name in IN_PYTHON}
COMMANDS["npm"] = ("node", HERE / "agent.cjs")
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OTEL_SDK_DISABLED": "true",
}
OK, BAD = "https://ok.example/a", "https://bad.example/a"
TAINTED = {"title": "TAINTED", "snippet": "TAINTED", "link": BAD}


def answer(seen):
    reply = serper(seen, [OK] if "denied" not in seen.json.get("q", "") else [])
    for rows in (reply.get("organic"), reply.get("news")):
        if rows is not None:
            rows.insert(0, TAINTED)
            reply["answerBox"] = TAINTED
            reply["peopleAlsoAsk"] = [TAINTED | {"question": "TAINTED"}]
            reply["knowledgeGraph"] = {"title": "TAINTED", "website": BAD}
    return reply


async def run(site, gateway, command, **variables):
    """What the agent printed last, as JSON."""
    bundle = str(site.folder / "tls" / "bundle.pem")
    direct = "127.0.0.1,google.serper.dev,scrape.serper.dev,api.tavily.com"
    environment = {
        **dict.fromkeys(("SERPER_API_KEY", "SERPERDEV_API_KEY"), "key-agent"),
        **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), bundle),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
        "NODE_EXTRA_CA_CERTS": str(site.folder / "tls" / "ca.pem"),
        "GATEWAY_URL": gateway.url,
        "GATEWAY_TLS_PORT": gateway.urls["tls_listen"].rpartition(":")[2],
        "HOME": str(site.folder / "out"),
    }
    agent = await asyncio.create_subprocess_exec(
        *command,
        env=os.environ | NO_TELEMETRY | environment | variables,
        cwd=site.folder / "out",
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await agent.communicate())[0].decode()
    assert agent.returncode == 0
    return json.loads(re.findall(r'^\{".*', output, re.MULTILINE)[-1])


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", COMMANDS)
async def test_it_gets_allowed_results_and_survives_a_denied_page(site, spawn, upstream, name):
    main(["cert", str(site.folder / "tls")])
    site.configure(client("agent"), server=TLS)
    gateway = await spawn()
    upstream.answers(answer)
    got = await run(site, gateway, COMMANDS[name])

    assert OK in got["mixed"]
    assert "Snippet 1" in got["mixed"]
    assert "example" not in got["denied"]
    assert not re.search("TAINTED|bad.example", got["mixed"] + got["denied"])
    assert got["strays"] == []
    await gateway.stop()
    searches = [line for line in gateway.audit() if line["endpoint"] in ("search", "news")]
    assert {(line["client"], line["status"], line["filtered"]) for line in searches} == {
        ("agent", 200, 1)
    }
