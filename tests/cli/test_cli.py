import asyncio
import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT, until
from tests.support.gateway import KEY, Caller, upstream_table
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"


@pytest.mark.parametrize("command", ["serve", "check"])
async def test_with_no_config_it_refuses_and_points_to_init(cli, command):
    status, output = await cli(command)
    assert (status, "serpgate init" in output) == (1, True)


async def test_init_writes_files_that_pass_check_and_overwrites_nothing(cli, monkeypatch):
    assert (await cli("init"))[0] == 0
    status, output = await cli("check")
    assert (status, "SERPER_API_KEY" in output) == (1, True)
    monkeypatch.setenv("SERPER_API_KEY", KEY)
    status, output = await cli("check")
    assert (status, "warning" in output, KEY in output) == (0, False, False)

    Path("config/gateway.toml").unlink()
    status, output = await cli("init")
    assert (status, "overwrite" in output) == (1, True)
    assert not list(Path("config").iterdir())


async def test_the_repositorys_config_is_what_init_writes(cli):
    def contents(root):
        files = (path for name in ("config", "policies") for path in (root / name).rglob("*.*"))
        return {path.relative_to(root): path.read_text() for path in files}

    await cli("init")
    assert contents(ROOT) == contents(Path())


async def test_the_flag_wins_over_the_variable(cli, site, monkeypatch):
    monkeypatch.setenv("SERPGATE_CONFIG", str(site.config))
    assert (await cli("check"))[0] == 0
    assert (await cli("check", "--config", "missing.toml"))[0] == 1


async def test_check_shows_an_endpoint_without_its_credentials(cli, site):
    site.configure(upstreams=upstream_table("main", "https://me:hidden@a.example:8443/hidden"))
    output = (await cli("check", "--config", site.config))[1]
    assert "serper at https://a.example:8443\n" in output


@pytest.mark.parametrize(
    ("listen", "cause"), [("0.0.0.0:0", "no [clients]"), ("8080", "HOST:PORT")]
)
async def test_serve_refuses_an_unsafe_or_unreadable_listen(cli, site, listen, cause):
    status, output = await cli("serve", "--config", site.config, "--listen", listen)
    assert (status, cause in output) == (1, True)


async def test_serve_names_a_port_that_is_taken(site, upstream):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "gateway", "serve", "--config", site.config),
        *("--listen", f"127.0.0.1:{upstream.port}"),
        stderr=asyncio.subprocess.PIPE,
    )
    error = (await process.communicate())[1].decode()
    assert (process.returncode, error.count("\n"), "already in use" in error) == (1, 1, True)


async def test_search_shows_what_was_kept_and_what_went_and_why(cli, site, upstream):
    upstream.answers(page(OK, f"{BAD}", "\x1b[2J", answerBox={"link": "https://x.bad.example/"}))
    status, output = await cli("search", "hello", "--config", site.config)
    assert status == 0
    assert f"kept     {OK}" in output
    assert re.search(rf"removed  {BAD}.*\n +denied by bad.example \(default.toml:1\)", output)
    assert "x.bad.example elsewhere" in output
    assert "\x1b" not in output
    reply = json.loads((await cli("search", "hello", "--json", "--config", site.config))[1])
    assert reply["gateway"] == {"total_results": 1, "filtered": 2}


async def test_search_reports_an_upstreams_failure(cli, site, upstream):
    upstream.answers(Answer({}, 403))
    status, output = await cli("search", "hello", "--config", site.config)
    assert (status, "502 upstream_auth" in output) == (1, True)


async def test_a_new_key_works_with_the_lines_that_come_with_it(cli, start):
    output = (await cli("key", "new", "bot.1", "--policy", "default"))[1]
    key, lines = re.search(r"sg_\S+", output)[0], output[output.index("[clients") :]
    assert key not in lines
    assert tomllib.loads(lines)["clients"]["bot.1"]["policy"] == "default"
    gateway = await start(lines)
    assert (await gateway.search(headers={"x-api-key": key})).status_code == 200
    assert (await cli("key", "new", "a]\n[b"))[0] == 1


async def test_explain_gives_the_rule_with_its_file_and_line(cli, site):
    site.write("policies/lists/a.txt", "# title\n\n||b.example/ads")
    site.write(
        site.policy,
        '# exclude_domains = ["A.example"]\nexclude_domains = [\n"z.example",\n"A.example"]\n'
        'exclude_lists = ["lists/a.txt"]',
    )
    site.configure(upstreams="[upstreams.main]")
    urls = ["www.a.example", "https://b.example/ads/1", "https://b.example/"]
    output = (await cli("explain", *urls, "--query", " hi ", "--json", "--config", site.config))[1]
    report = json.loads(output)
    assert [(entry["verdict"], entry["rule"]) for entry in report["urls"]] == [
        ("refused", {"text": "a.example", "file": "default.toml", "line": 4}),
        ("refused", {"text": "b.example/ads", "file": "lists/a.txt", "line": 3}),
        ("allowed", None),
    ]
    assert report["sent"][0]["parameters"] == {"q": "(hi) -site:z.example -site:a.example"}
    status, output = await cli("explain", urls[0], "--policy", "x", "--config", site.config)
    assert (status, "one of: default" in output) == (1, True)


async def test_explain_reads_a_bare_address_and_sends_nothing_to_a_closed_endpoint(cli, site):
    site.write(site.policy, 'allow_all = true\nendpoints = ["search"]')
    config = ("--config", site.config)
    output = (await cli("explain", "a.example/?next=https://b.example", *config))[1]
    assert output.split()[:2] == ["allowed", "https://a.example/?next=https://b.example"]
    status, output = await cli("explain", "--query", "hi", "--endpoint", "news", *config)
    assert (status, "does not allow /news" in output) == (1, True)


async def test_check_calls_no_live_rule_dead(cli, site):
    site.write("policies/deny.txt", "*://a.example/*\nb.example\n@@||docs.b.example^")
    site.write(site.policy, 'mode = "report"\ninclude_domains = ["c.example"]')
    rules = 'include_domains = ["a.example", "b.example"]\nexclude_lists = ["deny.txt"]'
    site.write("policies/child.toml", f'extends = "default"\n{rules}')
    status, output = await cli("check", "--config", site.config)
    assert (status, "dead" in output) == (0, False)


async def test_check_counts_list_lines_and_warns_of_dead_rules_and_wide_sets(cli, site):
    site.write("policies/wide.txt", "\n".join([*(f"s{n}.example" for n in range(80)), "/x/", "y"]))
    site.write("policies/wide.toml", 'include_lists = ["wide.txt"]')
    site.write(
        "policies/child.toml",
        'extends = "wide"\nexempt_endpoints = ["news"]\nexclude_domains = ["s2.example", "z.org"]\n'
        'include_domains = ["s1.example", "www.s1.example", "s2.example", "other.example"]',
    )
    status, output = await cli("check", "--config", site.config)
    assert status == 0
    assert "80 rules read, 2 lines skipped (regular expression: 1, dotless name: 1)" in output
    assert [
        line.partition("warning: ")[2][:62] for line in output.splitlines() if "warn" in line
    ] == [
        "exempts /news from its own rules only; those of wide still app",
        "dead rule other.example (child.toml:4): not in the allow set o",
        "dead rule s2.example (child.toml:4): denied by s2.example (chi",
        "dead rule www.s1.example (child.toml:4): s1.example (child.tom",
        "dead rule z.org (child.toml:3): not in the allow set of wide, ",
        "its allow set is too wide to steer the query, so searches may ",
    ]


async def test_the_demo_needs_nothing_and_follows_its_policy_file(stack, tmp_path):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "gateway", "demo", "--listen", "127.0.0.1:0"),
        stdout=asyncio.subprocess.PIPE,
        cwd=tmp_path,
    )
    stack.push_async_callback(process.communicate)
    stack.callback(process.terminate)
    intro = (await process.stdout.readuntil(b"Ctrl-C")).decode()
    assert "made up" in intro
    assert "3 kept and 3 removed" in intro
    assert "asyncio.timeout()" in intro
    assert "stopped at its redirect" in intro
    demo = Caller(
        re.search(r"curl -s (\S+)/search", intro)[1], re.findall(r"http://\S+", intro)[-1]
    )
    stack.push_async_callback(demo.http.aclose)
    assert len(await demo.links()) == 3
    assert (await demo.admin("")).status_code == 200

    policy = Path(re.search(r"\S+default\.toml$", intro, re.MULTILINE)[0])
    policy.write_text('include_domains = ["forum.example"]')

    async def follows():
        return len(await demo.links()) == 1

    await until(follows)


async def test_explain_works_while_another_policy_is_broken(cli, site):
    site.write("policies/failing.toml", f'allow_all = true\n[tests]\ndeny = ["{OK}"]')
    site.write("policies/broken.toml", "[")
    status, output = await cli("explain", BAD, "--config", site.config)
    assert (status, "denied by bad.example" in output, output.count("warning")) == (0, True, 2)
    assert (await cli("explain", BAD, "--policy", "broken", "--config", site.config))[0] == 1


async def test_check_names_the_column_and_warns_of_www_and_of_skipped_lines(cli, site):
    site.write("policies/a.csv", "id,source_url\n1,https://www.a.example\n2,b.example")
    site.write("policies/b.txt", "a.example\n/x/\n/y/")
    site.write(site.policy, 'exclude_lists = ["a.csv", "b.txt"]')
    output = (await cli("check", "--config", site.config))[1]
    assert '2 rules read from column "source_url"' in output
    assert "only www. and not the rest of the site: 1, such as www.a.example" in output
    assert output.count("WARNING: most of its lines") == 1


async def test_hints_lead_somewhere(cli, site):
    site.write("policies/wide.txt", "\n".join(f"site-{n}.example" for n in range(900)))
    site.write(site.policy, 'include_lists = ["wide.txt"]')
    output = (await cli("check", "--config", site.config))[1]
    assert ("too wide" in output, "max_query_shards" in output) == (True, False)
    site.write(site.policy, 'extends = "basis"\nmax_retrie = 1')
    site.configure(main="max_retrie = 1")
    output = (await cli("check", "--config", site.config))[1]
    assert "there is no basis.toml" in output
    assert output.count("did you mean max_retries") == 1


async def test_check_opens_the_history_and_leaves_no_file(cli, site, monkeypatch):
    async def check():
        return await cli("check", "--config", site.config)

    before = set(site.folder.rglob("*"))
    assert "history: ok" in (await check())[1]
    assert set(site.folder.rglob("*")) == before

    with monkeypatch.context() as patch:
        patch.setattr("sqlite3.connect", lambda: None)
        status, output = await check()
    assert (status, "TypeError" in output, "history/database.py:" in output) == (1, True, True)

    site.write("state/history.sqlite3", "not a database" * 100)
    status, output = await check()
    assert (status, "file is not a database" in output) == (1, True)
