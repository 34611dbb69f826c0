"""What the history holds, and finding it. Most of these run on SQLite and on PostgreSQL."""

import csv
from datetime import UTC, datetime

import pytest

from gateway.history import recorder
from tests.support import until
from tests.support.gateway import DENY, client
from tests.support.upstream import Answer, page
from tests.support.web import Web, html, redirect

OK, BAD = "https://ok.example/secret-path", "https://www.bad.example/a"
ARCHIVED = "https://web.archive.org/web/2026/https://bad.example/a"
TRACE = f"00-{'a' * 32}-{'b' * 16}-01"


def ids(entries):
    return [entry["request_id"] for entry in entries]


async def test_a_request_has_every_verdict_and_the_policy_of_its_time(
    start, history_table, upstream, command, cli, site, quick_backoff
):
    policy = f'{DENY}\nprefer_domains = ["best.example"]\nmax_results = 2'
    gateway = await start(
        history_table, policy=policy, main="cost_per_credit = 0.0003\nmax_retries = 1"
    )
    links = OK, BAD, ARCHIVED, "https://last.example/", "https://best.example/"
    upstream.answers(Answer({}, 503), page(*links))
    response = await gateway.search("private words", headers={"traceparent": TRACE})
    await gateway.edit_policy("allow_all = true")
    await gateway.stored()

    (entry,) = await command("history", "--id", wanted := response.headers["x-request-id"])
    assert entry.items() >= vars(gateway.last).items()
    assert (entry["cost"], entry["cut"], entry["traceparent"]) == (0.0003, 1, TRACE)
    assert entry["policy_text"] == {"default.toml": policy}
    (step,) = entry["steps"]
    calls = [(each["outcome"], each["cost"]) for each in step["attempts"]]
    assert calls == [("upstream_error", 0), ("ok", 0.0003)]
    denied, free = "denied by bad.example (default.toml:1)", "no rule denies it"
    preferred = f"{free}; preferred by best.example (default.toml:2)"
    assert step["rows"] == [
        {"host": "best.example", "verdict": "delivered", "rule": preferred, "moved": "up"},
        {"host": "ok.example", "verdict": "delivered", "rule": free},
        {"host": "www.bad.example", "verdict": "refused", "rule": denied},
        {"host": "bad.example", "verdict": "refused", "rule": denied, "via": "web.archive.org"},
        {"host": "last.example", "verdict": "cut", "rule": free},
    ]
    _, text = await cli("history", "--id", wanted, "--config", site.config)
    assert f"refused      www.bad.example: {denied}" in text
    assert "private words" not in text + str(entry)
    assert "secret-path" not in text + str(entry)


async def test_requests_are_found_by_client_host_outcome_and_time(
    start, history_table, upstream, command
):
    gateway = await start(history_table, client("a"), client("b"))
    for name, links in (("a", [OK]), ("b", [BAD, "https://notok.example/"]), ("nobody", [])):
        upstream.returns(*links)
        await gateway.search(client=name)
        await gateway.stored()
    a, b, nobody = (entry.request_id for entry in gateway.audit())

    for options, expected in {
        "": [nobody, b, a],
        "--limit 1": [nobody],
        "--client a": [a],
        "--host ok.example": [a],
        "--host https://BAD.example/any": [b],
        "--host www.bad.example --client b": [b],
        "--host bad.example --client a": [],
        "--host example": [b, a],
        "--outcome filtered": [b],
        "--outcome unauthorized": [nobody],
        "--outcome ok": [b, a],
        f"--since {gateway.audit()[1].time}": [nobody, b],
        f"--until {gateway.audit()[1].time}": [a],
        f"--since 1h --until {datetime.now(UTC).date()}": [nobody, b, a],
        "--id 0123456789abcdef": [],
    }.items():
        assert ids(await command("history", *options.split())) == expected, options
    assert (await command("history", "--id", nobody))[0]["address"] == "127.0.0.1"


async def test_queries_and_links_are_kept_only_for_those_who_log_them(start, upstream, command):
    gateway = await start(
        "[teams.open]\nlog_queries = true",
        client("inherits", 'team = "open"'),
        client("declines", 'team = "open"', "log_queries = false"),
        client("plain"),
        policy=f'{DENY}\n[guard]\npersonal = "report"',
    )
    upstream.returns(OK)
    for name in ("inherits", "declines", "plain"):
        await gateway.search(f"words of {name}", name)
    upstream.returns("https://ok.example/ada@mail.example")
    await gateway.search("who is ada@mail.example", "inherits")
    await gateway.stored()
    entries = (await command("history"))[::-1]
    queries = ["words of inherits", None, None, "who is [redacted]"]
    assert [each.get("query") for each in entries] == queries
    assert [each["steps"][0]["rows"][0].get("link") for each in entries] == [OK, None, None, None]


async def test_a_callers_own_paths_are_not_quoted_as_rules(start, upstream, command):
    gateway = await start()
    upstream.returns("https://ok.example/merger/a", "https://ok.example/merger/lawsuit")
    await gateway.search(
        includeDomains=["ok.example/merger"], excludeDomains=["ok.example/merger/lawsuit"]
    )
    await gateway.stored()
    (entry,) = await command("history")
    assert [row["rule"] for row in entry["steps"][0]["rows"]] == [
        "allowed by ok.example/… (includeDomains:1)",
        "denied by ok.example/… (excludeDomains:1)",
    ]
    assert "merger" not in str(entry)


async def test_a_read_that_ends_at_a_refused_source_is_found_by_it(start, new_upstream, command):
    web = Web(await new_upstream())
    web["ok/a"], web["ok/b"] = html(), redirect(web.url("bad/a"))
    gateway = await start(reader=web.reader())
    for place in ("ok/a", "ok/b"):
        await gateway.post("/scrape", {"url": web.url(place)})
    await gateway.stored()
    (entry,) = await command("history", "--host", "bad.example")
    assert (entry["code"], entry["steps"][0]["rows"][0]["verdict"]) == ("policy_denied", "refused")


async def test_callers_with_no_key_cannot_fill_it(start, command, monkeypatch):
    monkeypatch.setattr(recorder, "KEYLESS_A_MINUTE", 5)
    gateway = await start(client("a"))
    await gateway.statuses(20, "nobody")
    await gateway.search(client="a")
    await gateway.stored()
    assert [each["client"] for each in await command("history")] == ["a", *[None] * 5]


async def test_usage_is_exact_and_outlives_a_restart(site, spawn, history_table, command):
    teams = "[teams.legal]", client("a", 'team = "legal"'), client("b", 'team = "legal"')
    site.configure(history_table, *teams, client("c"), main="cost_per_credit = 0.1")
    for names in ("ab", "ac"):
        gateway = await spawn()
        for name in names:
            await gateway.search(client=name)
        await gateway.post("/account", {}, "a")
        await gateway.stop()

    async def usage(by):
        return [tuple(row.values()) for row in await command("usage", "--by", by)]

    assert await usage("client") == [("a", 2, 2, 0.2), ("b", 1, 1, 0.1), ("c", 1, 1, 0.1)]
    assert await usage("team") == [("legal", 3, 3, 0.3), ("(no team)", 1, 1, 0.1)]
    assert await usage("upstream") == [("main", 4, 4, 0.4)]
    assert await usage("day") == [(str(datetime.now(UTC).date()), 4, 4, 0.4)]
    assert await command("usage", "--until", "2026-01-01") == []


async def test_csv_keeps_names_as_text(start, cli, site):
    names = ["007", "1e5", "true", "march1", "plain"]
    gateway = await start(*map(client, names), main="cost_per_credit = 0.00001")
    for name in names:
        await gateway.search(client=name)
    await gateway.stored()
    _, text = await cli("usage", "--csv", "--config", site.config)
    header, *rows = csv.reader(text.splitlines())
    assert header == ["name", "requests", "credits", "cost"]
    assert {row[0] for row in rows} == {"'007", "'1e5", "'true", "'march1", "plain"}
    assert rows[0][1:] == ["1", "1", "0.00001"]


async def test_it_can_be_turned_off_and_on(start, site, cli, command):
    gateway = await start("[history]\nenabled = false")
    await gateway.search()
    assert not list(site.folder.glob("state/history*"))
    assert "turned off" in (await cli("history", "--config", site.config))[1]
    await gateway.reconfigure()
    assert await command("history") == []
    await gateway.search()
    await until(lambda: command("history"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("history --since yesterday", "--since must be like 7d"),
        ("usage --since 2027-02-01 --until 2027-01-01", "--until must be later"),
        ("history --host a..b", "--host must be a domain"),
        ("usage --csv --json", "not both"),
        ("replay absent.toml", "absent.toml: does not exist"),
    ],
)
async def test_a_bad_option_is_named(cli, site, options, message):
    status, output = await cli(*options.split(), "--config", site.config)
    assert (status, message in output) == (1, True), output
