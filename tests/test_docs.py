"""The docs' examples are run, and their tables are held to the code."""

import asyncio
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from gateway import providers
from gateway.cli import main
from gateway.config import schema
from gateway.config.files import Files
from gateway.config.loader import Loader
from gateway.providers.translate.adapter import Adapter
from gateway.providers.translate.search import Dates
from tests.support import ROOT, reserved_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
VARIABLES = ("SERPER_API_KEY", "BRAVE_SEARCH_API_KEY", "TAVILY_API_KEY", "RESEARCH_BOT_KEY")


def doc(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(language):
    fenced = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in PAGES for block in fenced.findall(page.read_text())]


def commands(pattern):
    return [
        line for block in blocks("sh") for line in block.splitlines() if re.match(pattern, line)
    ]


@pytest.fixture
def starter(tmp_path, monkeypatch):
    """What a reader has after `serpgate init` and `serpgate cert`."""
    monkeypatch.chdir(tmp_path)
    for name in (*VARIABLES, "AGENT_KEY"):
        monkeypatch.setenv(name, f"key-{name}")
    assert main(["init"]) == main(["cert", "certs"]) == 0
    return Path("config/gateway.toml")


@pytest.mark.parametrize("example", blocks("toml"), ids=lambda text: text[:25])
def test_a_config_or_policy_example_loads(starter, example):
    keys = tomllib.loads(example).keys()
    if keys <= schema.PolicyFile.model_fields.keys():
        Path("policies/example.toml").write_text(example)
    else:
        starter.write_text(example + ("" if "upstreams" in keys else "[upstreams.main]"))
    assert main(["check"]) == 0


def test_the_readmes_edit_of_the_starter_policy_takes_effect(starter, capsys):
    policy = Path("policies/default.toml")
    policy.write_text(re.sub(r"exclude_domains = .*\n", blocks("toml")[0], policy.read_text()))
    assert main(["check"]) == main(["explain", "medium.com"]) == 0
    assert "denied by medium.com" in capsys.readouterr().out


def test_the_starter_config_loads_with_its_comments_taken_up(starter):
    text = re.sub(r"^# (?=\[|\w+ = )", "", starter.read_text(), flags=re.MULTILINE)
    starter.write_text(text.replace('"..."', f'"{"0" * 64}"'))
    snapshot = Loader(starter).load(Files())
    assert (len(snapshot.upstreams), len(snapshot.clients)) == (2, 1)


def test_the_deployment_configs_load(starter, monkeypatch):
    deploy = ROOT / "docs" / "deploy"
    assert main(["check", "--config", str(starter)]) == 0
    compose = (deploy / "config" / "gateway.toml").read_text()
    starter.write_text(compose.replace("//redis:6379", f"//127.0.0.1:{reserved_port()}"))
    monkeypatch.setenv("HISTORY_URL", f"postgresql://127.0.0.1:{reserved_port()}/serpgate")
    assert yaml.safe_load((deploy / "compose.yaml").read_text())["services"]["postgres"]
    assert main(["check", "--listen", "0.0.0.0:8080"]) == 0

    config, policies, *_ = yaml.safe_load_all((deploy / "kubernetes.yaml").read_text())
    mounted = {
        "config/gateway.toml": config["data"]["gateway.toml"],
        "policies/default.toml": policies["data"]["default.toml"],
        "secrets/serper": "one",
        "secrets/agent": "two",
        "tls/tls.crt": Path("certs/cert.pem").read_text(),
        "tls/tls.key": Path("certs/key.pem").read_text(),
    }
    for name, text in mounted.items():
        Path("app", name).parent.mkdir(parents=True, exist_ok=True)
        Path("app", name).write_text(text)
    assert main(["check", "--config", "app/config/gateway.toml"]) == 0


async def shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = await asyncio.create_subprocess_exec(
        *("sh", "-ec", script),
        env=os.environ | {"PATH": path} | variables,
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, script
    return output


async def test_the_serpgate_commands_run_in_order(tmp_path, upstream):
    script = "\n".join([f"cd {tmp_path}", *commands("export |serpgate (?!serve)")])
    assert "denied by bit.ly" in await shell(script, SERPER_BASE_URL=upstream.url)
    assert len(upstream.seen) == 1


@pytest.mark.parametrize("command", commands("curl "))
async def test_a_curl_example_is_answered(gateway, command):
    for usual, url in ((8080, gateway.url), (8081, gateway.admin_url)):
        command = command.replace(f"http://127.0.0.1:{usual}", url)
    assert "gate" in await shell(f"{command} --fail", AGENT_KEY="any")


def test_every_setting_is_documented():
    settings = {name for table in schema.Table.__subclasses__() for name in table.model_fields}
    named = set(re.findall(r"[`\[]\[?(\w+)|(\w+) = ", doc("configuration") + doc("policy")))
    assert settings - {name for pair in named for name in pair} == {"in_order"}


def test_every_link_between_pages_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page, anchor)


def table_row(provider):
    web, dates = provider.supports["search"], {Dates.SINCE: "since", Dates.RANGE: "range"}
    lists = f"lists of {web.domains.include}" if web.domains.include else ""
    cells = [
        f"`{provider.name}`",
        f"`{provider.key_env}`" if provider.key_env else "",
        ", ".join(name for name in provider.supports if name != "search"),
        str(web.max_count),
        str(web.max_page),
        " ".join(name for name, locale in (("gl", web.country), ("hl", web.language)) if locale),
        ", ".join(filter(None, (web.periods, dates.get(web.dates)))),
        ", ".join(filter(None, (lists, "operators" * web.operators))),
    ]
    return f"| {' | '.join(cell or '–' for cell in cells)} |"


def test_the_provider_table_is_what_the_adapters_declare():
    adapters = [p for p in map(providers.provider, providers.NAMES) if isinstance(p, Adapter)]
    rows = re.findall(r"^(\| `\w+` (?:\|[^|]*){7}\|) \w[^|]* \|$", doc("providers"), re.MULTILINE)
    assert rows == [table_row(adapter) for adapter in adapters]
