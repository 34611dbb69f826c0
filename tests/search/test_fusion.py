import tracemalloc

import pytest

from gateway.core.endpoints import SEARCH
from gateway.search.fusion import fuse, normalize_url
from tests.support import until
from tests.support.gateway import upstream_table
from tests.support.upstream import Answer, Drip, page, serper

A, B, C, D = (f"https://{name}.example/" for name in "abcd")
BAD, GOTO = "https://bad.example/", "https://www.google.com/goto?url=CAES"


def fused(*lists):
    return [row["link"] for row in fuse([page(*links) for links in lists], SEARCH)["organic"]]


def test_rank_is_the_sum_of_reciprocals_and_ties_go_by_route_order():
    assert fused([A, B, C], [C, D]) == [C, A, B, D]
    assert fused([A, B], [B, A]) == [A, B]
    assert fused([B, A], [A, B]) == [B, A]
    assert fused([A, A, A, B], [B]) == [B, A]


@pytest.mark.parametrize(("rank", "winner"), [(61, B), (62, A)])
def test_k_is_60(rank, winner):
    # Two 62nd places tie with one first place, and the earlier row wins a tie.
    first, second = ([f"{host}{n}" for n in range(rank - 1)] for host in (C, D))
    assert fused([A, *first[1:], B], [*second, B])[0] == winner


def test_rows_without_links_are_merged_when_equal_and_take_little_memory():
    rows = [{"title": f"Cafe {n}", "position": n} for n in range(1, 2001)]
    moved = [row | {"position": 0} for row in rows]
    tracemalloc.start()
    try:
        reply = fuse([{"organic": rows}, {"organic": moved}], SEARCH)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert reply["organic"] == rows
    assert peak < 1000 * len(rows)


def test_urls_that_name_one_page_are_merged():
    spellings = ["https://BÜCHER.de:443/a/../b/#top", "https://xn--bcher-kva.de/b"]
    assert len(set(map(normalize_url, spellings))) == 1
    assert normalize_url(f"{A}?p=1") != normalize_url(f"{A}?p=2")


@pytest.fixture
async def three(start, upstream, new_upstream):
    tavily, ollama = await new_upstream(), await new_upstream()
    upstream.answers(page(A, BAD, B))
    tavily.answers({"results": [{"url": f"{B}#part", "title": "Tavily's"}, {"url": BAD}]})
    ollama.answers({"results": [{"url": C}]})
    tables = upstream_table("s", upstream.url)
    tables += upstream_table("t", tavily.url, 'provider = "tavily"')
    tables += upstream_table("o", ollama.url, 'provider = "ollama"')
    route = '[routes]\ndefault = { fuse = ["s", "t", "o"], deadline_seconds = 1.5 }'
    return await start(route, upstreams=tables), tavily, ollama


async def test_a_fused_route_merges_ranks_and_filters(three):
    gateway, *_ = three
    response = await gateway.search(num=2)
    reply = response.json()
    assert [(row["link"], row["title"]) for row in reply["organic"]] == [
        (B, "Title 3"),
        (A, "Title 1"),
    ]
    assert reply["gateway"] == {
        "total_results": 2,
        "filtered": 1,
        "provider": "serper,tavily,ollama",
    }
    assert (reply["credits"], response.headers["x-gateway-upstream"]) == (3, "s,t,o")


async def test_what_arrived_is_delivered_and_stragglers_are_cut_off(three):
    gateway, tavily, ollama = three
    tavily.answers(Answer({}, 401))
    ollama.answers(Drip())
    reply = (await gateway.search()).json()
    assert [row["link"] for row in reply["organic"]] == [A, B]
    assert reply["gateway"]["failed"] == {"t": "upstream_auth", "o": "upstream_timeout"}
    await until(lambda: not ollama.connections)

    ollama.answers({})
    assert (await gateway.search()).json()["gateway"]["failed"] == {"t": "upstream_auth"}
    assert len(tavily.seen) == 1


async def test_all_failing_is_an_error(three, upstream):
    gateway, *others = three
    for server in (upstream, *others):
        server.answers(Answer({}, 503))
    assert (await gateway.search()).status_code == 503


async def test_a_resolved_link_merges_with_its_duplicate(three, upstream):
    gateway, tavily, _ = three
    upstream.answers(page(A, GOTO), {"links": [C]})
    assert await gateway.links() == [C, A, f"{B}#part"]
    assert len(tavily.seen) == 1


@pytest.mark.parametrize(("setting", "queries"), [("", 1), ("max_query_shards = 4", 3)])
async def test_a_wide_allow_set_is_sharded_only_on_request(site, start, upstream, setting, queries):
    hosts = [f"site-number-{n:02}.example" for n in range(40)]
    site.write("policies/wide.txt", "\n".join(hosts))
    gateway = await start(policy=f'include_lists = ["wide.txt"]\n{setting}')

    def engine(seen):
        named = [f"https://{host}/" for host in hosts if f"site:{host}" in seen.json["q"]]
        return serper(seen, [*named[:10], BAD])

    upstream.answers(engine)
    reply = (await gateway.search(" q ")).json()
    assert len(upstream.seen) == reply["credits"] == gateway.last.credits == queries
    assert reply["searchParameters"]["q"] == "q"
    assert len(reply["organic"]) == (10 if setting else 0)
    if setting:
        assert [row["link"][20:22] for row in reply["organic"][:3]] == ["00", "16", "32"]
