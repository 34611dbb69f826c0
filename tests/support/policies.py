"""Policies built in memory, for tests of the pure code."""

from gateway.core.endpoints import ENDPOINTS
from gateway.policy.filter import filter_page, filter_reply
from gateway.policy.links import Links
from gateway.policy.lists import parse_list
from gateway.policy.policy import Layer, Policy


def layer(allow=(), deny=(), name="test", **settings):
    """`allow` and `deny` are lines of a list."""
    allow = (parse_list(name, "\n".join(allow)).to_allow(),) if allow else ()
    deny = (parse_list(name, "\n".join(deny)).to_deny(),) if deny else ()
    return Layer(name, allow, deny, **settings)


def policy(allow=(), deny=(), **settings):
    return Policy([layer(allow, deny, **settings)])


def filtered(reply, under, endpoint="search"):
    if endpoint == "scrape":
        policy = under.enforced[ENDPOINTS[endpoint]]
        return filter_page("https://ok.example/", reply, Links([], []), policy)[0]
    return filter_reply(reply, ENDPOINTS[endpoint], under.enforced[ENDPOINTS[endpoint]])
