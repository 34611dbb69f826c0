from urllib.parse import quote

import pytest

from gateway.policy.verdict import OPAQUE
from tests.support.policies import policy

DENY = policy(deny=["bad-site.example"]).judge
ALLOW = policy(allow=["ok-site.example"]).judge

WRAPPERS = [
    "https://www.google.com/url?sa=t&q=https%3A%2F%2F{host}%2Fa",
    "https://google.co.uk/url?q=&url=https://{host}/a",
    "https://www.google.com/./%75rl?url=https://{host}/",
    "https://www.google.com/imgres?imgurl=https://{host}/a.png&imgrefurl=https://{host}/",
    "https://www.google.com/amp/s/{host}/a",
    "https://www.google.de/amp/{host}/a",
    "https://translate.google.com/translate?sl=de&u={host}/a",
    "https://{dashed}.translate.goog/a?_x_tr_sl=de",
    "https://{dashed}.cdn.ampproject.org/c/s/{host}/a",
    "https://cdn.ampproject.org/v/{host}/a",
]


def wrap(link, times=1):
    for _ in range(times):
        link = f"https://www.google.com/url?q={quote(link, safe='')}"
    return link


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_is_judged_by_its_target(wrapper):
    bad = wrapper.format(host="www.bad-site.example", dashed="www-bad--site-example")
    ok = wrapper.format(host="www.ok-site.example", dashed="www-ok--site-example")
    assert DENY.link(bad).host == "www.bad-site.example"
    assert [DENY.link(bad).allowed, ALLOW.link(bad).allowed] == [False, False]
    assert [DENY.link(ok).allowed, ALLOW.link(ok).allowed] == [True, True]


@pytest.mark.parametrize(
    "link",
    [
        "https://www.google.com/url?q=https://ok-site.example/&url=https://bad-site.example/",
        "https://www.google.com/url?q=https://ok-site.example/&q=https://bad-site.example/",
        "https://bad--site-example.cdn.ampproject.org/c/s/ok-site.example/",
        "https://site-example.translate.goog/?_x_tr_hp=bad--",
        "https://www.google.com/url?q=ftp://ok-site.example/",
        "https://www.google.com/url",
        "https://www.google.com/url?q=https://bad-site.example/caf%E9",
        "https://www.google.com/imgres?imgurl=https://%DA.example/",
        "https://ok--site-example.translate.goog/?_x_tr_hp=%DA",
    ],
)
def test_every_target_of_a_wrapper_must_pass(link):
    assert not DENY.link(link).allowed
    assert not ALLOW.link(link).allowed


@pytest.mark.parametrize(
    "host", ["google.evil.example", "notgoogle.com", "google.com.example", "sites.google.com"]
)
def test_only_googles_redirectors_can_borrow_an_allowed_target(host):
    assert not ALLOW.link(f"https://{host}/url?q=https://ok-site.example/").allowed


def test_wrappers_are_read_three_deep_and_refused_beyond():
    assert ALLOW.link(wrap("https://ok-site.example/", 3)).allowed
    assert not DENY.link(wrap("https://bad-site.example/", 3)).allowed
    assert not DENY.link(wrap("https://ok-site.example/", 4)).allowed


def test_googles_ordinary_pages_are_ordinary_hosts():
    page = "https://patents.google.com/patent/X?q=https://bad-site.example/"
    assert DENY.link(page).allowed
    assert not ALLOW.link(page).allowed
    assert not DENY.link("https://patents.google.com/url?q=https://bad-site.example/").allowed


@pytest.mark.parametrize("path", ["goto?url=CAESabc", "url?sa=t&q=CAESabc"])
def test_an_unreadable_wrapper_is_opaque(path):
    assert DENY.link(f"https://www.google.com/{path}") is OPAQUE


def test_a_rule_matches_whole_labels_whatever_the_case_dot_or_port():
    judge = policy(deny=["farm.example"]).judge
    assert not judge.link("https://FARM.example.:8443/a").allowed
    assert judge.link("https://windfarm.example/").allowed
    assert judge.link("https://ok.example/farm.example").allowed


def test_a_denied_subdomain_of_an_allowed_domain_is_denied():
    judge = policy(allow=["uni.example"], deny=["blogs.uni.example"]).judge
    assert judge.link("https://www.uni.example/").allowed
    assert not judge.link("https://a.blogs.uni.example/").allowed
    assert not judge.link("https://other.example/").allowed


def test_hosts_that_strict_idna_refuses_are_still_judged():
    judge = policy(deny=["example.org"]).judge
    assert not judge.link("https://r3---x.example.org/").allowed
    assert judge.link("https://xn--ls8h.example/").allowed
