"""Ranking, paths, routes and safe search."""

import pytest

from gateway.core.errors import ConfigError
from tests.support.gateway import DENY, client, upstream_table

A, B, DOCS, FARM, BAD = (f"https://{site}.example/a" for site in ("a", "b", "docs", "farm", "bad"))


async def test_ranking_is_stable_comes_before_the_cut_and_admits_nothing(
    start, site, upstream, cli
):
    site.write("policies/r.goggle", "$boost,site=bad.example\n$downrank,site=farm.example")
    ranks = 'prefer_domains = ["docs.example"]\nprefer_lists = ["r.goggle"]'
    ranks += '\ndemote_lists = ["r.goggle"]'
    gateway = await start(policy=f"{DENY}\n{ranks}\nmax_results = 3")
    upstream.returns(FARM, A, BAD, B, DOCS)
    rows = (await gateway.search()).json()["organic"]
    assert [(row["position"], row["link"]) for row in rows] == [(1, DOCS), (2, A), (3, B)]
    assert (
        "preferred by docs.example (default.toml:2)"
        in (await cli("explain", DOCS, "--config", site.config))[1]
    )
    assert "demoted by farm.example" in (await cli("search", "q", "--config", site.config))[1]


async def test_a_path_is_steered_and_enforced(start, upstream):
    gateway = await start(
        policy='include_paths = ["acme.example/docs/"]\nexclude_paths = ["acme.example/docs/old"]'
    )
    paths = ("docs", "docs/a", "docsx", "docs/old/a", "docs/../blog", "")
    upstream.returns(*(f"https://acme.example/{path}" for path in paths))
    assert await gateway.links("q") == ["https://acme.example/docs", "https://acme.example/docs/a"]
    assert upstream.seen[0].json["q"] == "(q) (site:acme.example/docs)"


async def test_an_exception_lifts_only_its_own_files_lists(start, site, upstream):
    site.write("policies/list.txt", "farm.example\nbad.example")
    own = 'exclude_lists = ["list.txt"]'
    site.write(
        "policies/kind.toml",
        f'extends = "default"\n{own}\nexcept_domains = ["farm.example", "bad.example"]',
    )
    site.write("policies/strict.toml", own)
    gateway = await start(client("kind", 'policy = "kind"'), client("strict", 'policy = "strict"'))
    upstream.returns(A, FARM, BAD)
    assert [await gateway.links(client=name) for name in ("kind", "strict")] == [[A, FARM], [A]]


def two(site, upstream, other):
    tavily = upstream_table("tavily", other.url, 'provider = "tavily"')
    site.configure(
        '[routes]\ndefault = ["tavily", "main"]',
        client("a", 'policy = "team"'),
        upstreams=upstream_table("main", upstream.url) + tavily,
    )


async def test_300_domains_go_whole_to_the_policys_own_route(
    start, site, upstream, new_upstream, cli
):
    two(site, upstream, tavily := await new_upstream())
    site.config.write_text(site.config.read_text().replace('"tavily", "main"', '"main"'))
    site.write("policies/gov.txt", "".join(f"agency{n}.example\n" for n in range(300)))
    site.write("policies/team.toml", 'include_lists = ["gov.txt"]\nroute = ["tavily"]')
    tavily.answers({"results": []})
    await (await start()).links(client="a")
    assert (len(tavily.seen[0].json["include_domains"]), upstream.seen) == (300, [])
    _, output = await cli("check", "--config", site.config)
    assert ("sent whole to: tavily\n" in output, "too wide" in output) == (True, False)

    site.write("policies/child.toml", 'extends = "team"\nroute = ["main"]')
    with pytest.raises(ConfigError, match="must be one of its parent's route"):
        site.load()


async def test_safe_search_is_forced_on_an_upstream_that_can(start, site, upstream, new_upstream):
    two(site, upstream, tavily := await new_upstream())
    site.write("policies/team.toml", "allow_all = true\nsafe_search = true")
    await (await start()).links("q", "a", safe="off", SAFE="off")
    assert (upstream.seen[0].json, tavily.seen) == ({"q": "q", "safe": "active"}, [])

    site.write("policies/child.toml", 'extends = "team"\nroute = ["tavily"]')
    with pytest.raises(ConfigError, match="no upstream on its route can force"):
        site.load()


async def test_a_callers_own_vendor_option_cannot_turn_safe_search_off(start, upstream):
    table = upstream_table("main", upstream.url, 'provider = "brave"')
    gateway = await start(upstreams=table, policy="allow_all = true\nsafe_search = true")
    upstream.answers({})
    await gateway.http.get("/brave/res/v1/web/search?q=q&safesearch=off")
    assert upstream.seen[0].query["safesearch"] == "strict"


async def test_check_with_no_secrets_gives_the_live_version(site, upstream, cli):
    site.write("main.key", "secret")
    site.configure(
        upstreams=upstream_table("main", upstream.url, 'api_key_file = "main.key"', key=None)
    )
    version = site.load().version
    (site.folder / "main.key").unlink()
    assert (await cli("check", "--config", site.config))[0] == 1
    status, output = await cli("check", "--no-secrets", "--config", site.config)
    assert (status, version in output) == (0, True)
    site.write(site.policy, f'{DENY}\n[tests]\nallow = ["{BAD}"]')
    assert (await cli("check", "--no-secrets", "--config", site.config))[0] == 1
