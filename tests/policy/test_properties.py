import re
from contextlib import suppress

import orjson
import upa_url
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api.protocols.serper import parse_items
from gateway.core.endpoints import ENDPOINTS, SEARCH
from gateway.core.errors import GatewayError
from gateway.policy.hosts import host_of, normalize_domain
from gateway.policy.lists import ListError, parse_list
from gateway.policy.policy import Policy
from gateway.providers.retry_after import parse_retry_after
from tests.support.policies import filtered, layer, policy


def spliced(*pieces, most=8):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


hosts = st.builds("{}{}".format, spliced("a.", "b.", most=2), st.sampled_from(["x.org", "y.org"]))
paths = spliced("/p", "/q", "/..", "/%70", most=3)
pages = st.builds("https://{}{}".format, hosts, paths)
links = pages | pages.map("https://www.google.com/url?q={}".format)
rules = st.lists(st.builds("{}{}".format, hosts, st.sampled_from(["", "", "/p"])), max_size=3)
layers = st.builds(
    layer,
    rules,
    rules,
    enforced=st.booleans(),
    exempt_endpoints=st.sampled_from([frozenset(), frozenset({"search"})]),
    trust_displayed_link=st.sampled_from([None, True, False]),
)
names = st.sampled_from(
    "link website pdfUrl imageUrl other items attributes descriptionLink source".split()  # noqa: SIM905
)
values = st.recursive(
    links | st.sampled_from([None, 1, "", "text"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4),
    max_leaves=12,
)
blocks = st.sampled_from(["knowledgeGraph", "answerBox", "shopping", "relatedSearches", "new"])
replies = st.builds(
    lambda rows, rest: {"organic": rows, **rest},
    st.lists(values, max_size=3),
    st.dictionaries(blocks, values, max_size=3),
)


@given(rules, hosts, paths)
def test_deny_always_wins(allow, host, path):
    judge = policy(allow=[*allow, host, f"sub.{host}"], deny=[host]).judge
    assert not judge.link(f"https://sub.{host}{path}").allowed


@settings(max_examples=300)
@given(layers, layers, links)
def test_a_child_never_passes_what_its_parent_refuses(parent, child, link):
    parents, childs = Policy([parent]).enforced[SEARCH], Policy([parent, child]).enforced[SEARCH]
    assert childs.pages.link(link).allowed <= parents.pages.link(link).allowed
    assert not parents.restricted or childs.trust_displayed_link <= parents.trust_displayed_link


@settings(max_examples=400)
@given(rules, rules, replies)
def test_filtering_twice_equals_filtering_once(allow, deny, reply):
    under = policy(allow, deny)
    once = filtered(reply, under).reply
    assert filtered(once, under).reply == once


@settings(max_examples=400)
@given(rules, replies)
def test_a_denied_host_survives_in_no_field_at_any_depth(allow, reply):
    assert b"x.org" not in orjson.dumps(filtered(reply, policy(allow, ["x.org"])).reply)


@settings(max_examples=2000)
@given(
    st.sampled_from(["https://", "HTTP://", "https:", "https:/", "https:///", " http://"]),
    spliced(
        *("a", "B", "org", ".", ".", "。", "ß", "ü", "ａ", "\u00ad", "xn--", "-", "0x7f", "1"),
        *(":", ":80", "@", "\\", "/", "?", "#", "%41", "\t", " ", "_", "[::1]", "／", "＠"),
    ),
)
def test_a_link_that_passes_has_the_host_that_a_whatwg_parser_reads(scheme, rest):
    verdict = policy(deny=["denied.example"]).judge.link(scheme + rest)
    if verdict.allowed:
        assert verdict.host == upa_url.URL(scheme + rest).hostname.removesuffix(".")


@settings(max_examples=500)
@given(spliced("a", "Z", ".", ".org", "ß", "ü", "。", "xn--", "-", "1", "\u200d", "א", " ", "İ"))
def test_an_accepted_entry_is_stable_and_matches_its_own_links(entry):
    try:
        domain = normalize_domain(entry)
    except ValueError:
        return
    assert normalize_domain(domain) == domain
    assert host_of(f"https://{entry}/") in (domain, None)


@settings(max_examples=500)
@given(
    st.lists(
        spliced(
            *("a.org", "||", "^", "$doc", "*://", "*.", "/", "/*", "@@", "#", " ", ",", '"', ";"),
            *("0.0.0.0 ", "domain", "ü", "|", "\t", "[", "{", "]", "}", ":", ".*", "1"),
            *("$discard,site=", "address=/", " cname ", "local-zone: ", "badfilter", "\0"),
        ),
        max_size=5,
    )
)
def test_any_list_gives_valid_domains_or_a_clear_refusal(lines):
    with suppress(ListError):
        for host in parse_list("list", "\n".join(lines)).rules.hosts():
            assert normalize_domain(host) == host


@given(
    st.text(max_size=40) | st.from_regex(r"Sun, \d\d Feb \d{4} \d\d:\d\d:\d\d GMT", fullmatch=True)
)
def test_any_retry_after_is_a_wait_or_no_hint(text):
    seconds = parse_retry_after(text, 1.8e9)
    assert seconds is None or seconds >= 0


@settings(max_examples=300)
@given(
    st.sampled_from(list(ENDPOINTS.values())),
    st.dictionaries(st.sampled_from(["q", "Q", "url", "num", "apiKey", "TYPE", "x"]), values),
)
def test_any_body_is_a_400_or_holds_only_checked_fields(endpoint, body):
    with suppress(GatewayError):
        (item,) = parse_items(endpoint, dict, body, {"api_key": "secret", "q": "fallback"})
        assert not [name for name in item if re.fullmatch("Q|apiKey|api_key|TYPE", name)]
        assert None not in item.values()
        assert isinstance(item["q"], str)


@settings(max_examples=500)
@given(
    st.sampled_from(["www.google.com/url?q=", "www.google.com/amp/", "a-org.translate.goog/?"]),
    spliced("https://", "a.org", "/", "&", "_x_tr_hp=", "%DA", "%ED%A0%80", "%00", "%", "%25", "ü"),
)
def test_a_wrapper_with_any_escapes_gets_a_verdict(wrapper, rest):
    assert not policy(allow=["b.org"]).judge.link(f"https://{wrapper}{rest}").allowed
