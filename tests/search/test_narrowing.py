"""A caller's own sources, within the policy's."""

import pytest

DOCS, BLOG, GOV = "https://ok.example/docs/a", "https://blog.ok.example/", "https://agency.gov/"
BAD = "https://bad.example/a"


@pytest.fixture
async def gateway(start, upstream):
    upstream.returns(DOCS, BLOG, GOV, BAD)
    return await start(ttl=60)


@pytest.mark.parametrize(
    ("fields", "links", "sent"),
    [
        ({"include_domains": ["OK.example"]}, [DOCS, BLOG], "(site:ok.example) -site:bad.example"),
        ({"includeDomains": ["*.gov"]}, [GOV], "(site:gov) -site:bad.example"),
        ({"includeDomains": "https://ok.example/docs?x"}, [DOCS], "(site:ok.example) -site:bad."),
        ({"excludeDomains": ["*.ok.example"]}, [GOV], "-site:bad.example -site:ok.example"),
        ({"exclude_domains": ["ok.example/docs"]}, [BLOG, GOV], "-site:bad.example"),
        ({"includeDomains": ["bad.example"]}, [], "(site:bad.example) -site:bad.example"),
        ({"includeDomains": [], "excludeDomains": ""}, [DOCS, BLOG, GOV], "-site:bad.example"),
    ],
)
async def test_sources_steer_and_filter_but_never_widen(gateway, upstream, fields, links, sent):
    assert await gateway.links("q", **fields) == links
    assert upstream.seen[0].json.keys() == {"q"}
    assert upstream.seen[0].json["q"].startswith(f"(q) {sent}")


async def test_one_callers_sources_do_not_reach_another_through_the_cache(gateway, upstream):
    assert await gateway.links(excludeDomains=["ok.example/docs"]) == [BLOG, GOV]
    assert await gateway.links() == [DOCS, BLOG, GOV]
    assert len(upstream.seen) == 1


async def test_exclusions_too_many_to_send_are_still_enforced(gateway):
    many = [f"site-{n}.example" for n in range(1199)]
    assert await gateway.links(excludeDomains=[*many, "gov"]) == [DOCS, BLOG]


@pytest.mark.parametrize(
    ("sources", "named"),
    [(["a b"], "entry 1"), (["a.org", 5], "entry 2"), ({}, "a list"), (["a.org"] * 1201, "1,200")],
)
async def test_a_bad_source_is_named(gateway, sources, named):
    error = (await gateway.search(include_domains=sources)).json()
    assert (error["statusCode"], named in error["message"]) == (400, True)
