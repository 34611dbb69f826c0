"""Trying a draft policy on past requests."""

import random

import pytest

from tests.support.gateway import DENY, client

OK, BAD, DOCS = "https://ok.example/a", "https://bad.example/a", "https://acme.example/docs/a"
CHANGES = ("newly_refused", "newly_allowed", "undecided")


@pytest.fixture
def replay(site, command):
    async def replay(draft, *options):
        site.write("drafts/draft.toml", draft)
        return await command("replay", site.folder / "drafts/draft.toml", *options)

    return replay


def counts(row):
    return tuple(row[change] for change in CHANGES)


async def test_changes_are_counted_by_host_and_client_and_nothing_is_sent(
    site, start, history_table, upstream, replay, cli
):
    gateway = await start(history_table, client("a"), client("b"))
    upstream.returns(OK, OK, BAD, DOCS)
    for name in "aab":
        await gateway.search(client=name)
    await gateway.stored()
    site.write("drafts/list.txt", "ok.example")
    report = await replay('exclude_lists = ["list.txt"]\nexclude_paths = ["acme.example/blog"]')
    assert (report["requests"], report["rows"], counts(report)) == (3, 12, (6, 3, 3))
    by_host = {"ok.example": (6, 0, 0), "acme.example": (0, 0, 3), "bad.example": (0, 3, 0)}
    assert {row["name"]: counts(row) for row in report["by_host"]} == by_host
    assert {row["name"]: counts(row) for row in report["by_client"]} == {
        "a": (4, 2, 2),
        "b": (2, 1, 1),
    }
    assert counts(await replay(DENY)) == (0, 0, 0)
    assert counts(await replay('extends = "default"\nendpoints = ["news"]')) == (9, 0, 0)
    assert counts(await replay('mode = "report"\ninclude_tlds = ["org"]', "--client", "b")) == (
        3,
        0,
        0,
    )
    assert (await replay(DENY, "--until", "1h"))["requests"] == 0
    assert len(upstream.seen) == 3
    _, text = await cli("replay", site.policy, "--progress", "--config", site.config)
    assert ("0 newly refused" in text, "] 100%" in text) == (True, True)


async def test_a_draft_in_place_of_a_policy_reaches_its_heirs_only(site, start, upstream, replay):
    site.write("policies/heir.toml", 'extends = "default"')
    site.write("policies/other.toml", "allow_all = true")
    gateway = await start(
        *(client(name, f'policy = "{name}"') for name in ("default", "heir", "other"))
    )
    for name in ("default", "heir", "other"):
        await gateway.search(client=name)
    await gateway.stored()
    report = await replay('exclude_domains = ["ok.example"]', "--policy", "default")
    assert [row["name"] for row in report["by_client"]] == ["default", "heir"]


async def test_a_draft_downloads_nothing(site, cli, upstream):
    site.write("draft.toml", f'exclude_lists = ["{upstream.url}/list"]')
    status, output = await cli("replay", site.folder / "draft.toml", "--config", site.config)
    assert (status, "has not been downloaded" in output, upstream.seen) == (1, True, [])


async def test_what_a_callers_own_sources_may_refuse_is_undecided(gateway, upstream, replay):
    upstream.returns(OK, BAD)
    await gateway.search(includeDomains=["ok.example"])
    await gateway.stored()
    assert counts(await replay("allow_all = true")) == (0, 0, 1)


LINKS = [
    *(OK, BAD, DOCS, "https://acme.example/blog/a", "http://www.ok.example/", "ftp://ok.example/"),
    *(f"https://web.archive.org/web/2026/{link}" for link in (OK, BAD, DOCS)),
    *("https://www.youtube.com/watch?v=1", f"https://www.youtube.com/redirect?q={BAD}"),
]
POLICIES = [
    "allow_all = true",
    DENY,
    'exclude_domains = ["archive.org", "acme.example"]\nexclude_paths = ["acme.example/blog"]',
    'exclude_paths = ["acme.example/docs"]',
    'include_domains = ["ok.example", "youtube.com"]',
    'include_paths = ["acme.example/docs"]\ninclude_domains = ["web.archive.org"]',
]


@pytest.mark.parametrize("log_queries", ["false", "true"])
async def test_it_never_contradicts_what_the_draft_really_does(
    site, start, upstream, replay, log_queries
):
    """One client for each policy and link, so that the report shows every row by itself."""
    for number, text in enumerate(POLICIES):
        site.write(f"policies/p{number}.toml", text)
    pairs = [(number, row) for number in range(len(POLICIES)) for row in range(len(LINKS))]
    clients = [client(f"c{p}-{row}", f'policy = "p{p}"') for p, row in pairs]
    gateway, passed = await start(*clients, server=f"log_queries = {log_queries}"), {}
    for p, row in random.Random(1).sample(pairs, len(pairs)):
        upstream.returns(LINKS[row])
        passed[p, row] = bool(await gateway.links(client=f"c{p}-{row}"))
    await gateway.stored()

    undecided = 0
    for draft, text in enumerate(POLICIES):
        found = {row["name"]: counts(row) for row in (await replay(text))["by_client"]}
        for p, row in pairs:
            was, now = passed[p, row], passed[draft, row]
            said = found.get(f"c{p}-{row}", (0, 0, 0))
            assert said in ((was > now, now > was, 0), (0, 0, 1)), (POLICIES[p], text, LINKS[row])
            undecided += said[2]
    assert (undecided == 0) if log_queries == "true" else (0 < undecided < len(pairs) * 6 / 4)
