"""Real Serper replies through the running gateway, checked by independent logic."""

import csv
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import DATA, needs_data
from tests.support.gateway import client

pytestmark = needs_data
MEDIA = {"imageUrl", "thumbnailUrl", "thumbnail", "videoUrl"}
PROSE = {"title", "snippet", "displayedLink", "text", "markdown"}


def recordings():
    if not DATA.is_dir():
        return []
    with (DATA / "serper" / "SOURCES.tsv").open() as sources:
        return [(row["file"], row["endpoint"]) for row in csv.DictReader(sources, delimiter="\t")]


def hosts_in(value, key=None):
    """Each (field, host) in a reply. A Google image page stands for the URLs inside it."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from hosts_in(member, name) if name != "searchParameters" else ()
    elif isinstance(value, list):
        for member in value:
            yield from hosts_in(member, key)
    elif isinstance(value, str) and re.match("https?://", value) and key not in PROSE:
        url = urlsplit(value)
        inner = parse_qs(url.query) if url.path == "/imgres" else {}
        yield ("wrapper" if inner else key), url.hostname
        yield from hosts_in(inner.get("imgurl", []) + inner.get("imgrefurl", []), key)


def under(host, domain):
    return host == domain or host.endswith(f".{domain}")


def should_stay(item, block, endpoint, mode, domain):
    source = item.get("link") or item.get("website")
    if not source and set(item) <= {"question", "query", "value"}:
        return True
    host = urlsplit(source).hostname if source else ""
    if mode == "allow":
        return under(host, domain) and block != "shopping"
    labels = item["source"].lower().split(" - ") if block == "shopping" else []
    images = [urlsplit(item["imageUrl"]).hostname] if endpoint == "/images" else []
    return not any(under(name, domain) for name in (host, *labels, *images))


def names(items):
    return [
        [v for v in item.values() if not str(v).startswith(("http", "[", "{"))] for item in items
    ]


@pytest.mark.parametrize(("file", "endpoint"), recordings())
async def test_each_host_denied_and_allowed_in_turn(start, site, upstream, file, endpoint):
    recorded = json.loads((DATA / "serper" / file).read_bytes())
    batch, path = isinstance(recorded, list), endpoint if endpoint[0] == "/" else "/scrape"
    original = recorded[0] if batch else recorded
    labels = {row["source"].lower() for row in original.get("shopping", ())}
    hosts = {host for _, host in hosts_in(original)} | {"unrelated.example"}
    hosts |= {label for label in labels if re.fullmatch(r"[a-z0-9.-]+\.[a-z]+", label)}
    cases = {f"{mode}-{host}": (mode, host) for host in hosts for mode in ("allow", "deny")}
    for name, (mode, host) in cases.items():
        key = "include_domains" if mode == "allow" else "exclude_domains"
        site.write(f"policies/{name}.toml", f'{key} = ["{host}"]')
    site.write("policies/open.toml", "allow_all = true")
    policies = [*cases, "open"]
    gateway = await start(*(client(f"c{n}", f'policy = "{p}"') for n, p in enumerate(policies)))
    upstream.answers(recorded)

    async def ask(policy, host):
        body = {"url": f"https://{host}/"} | ({} if path == "/scrape" else {"q": "q", "cid": "1"})
        response = await gateway.post(path, [body] if batch else body, f"c{policies.index(policy)}")
        assert response.status_code == 200
        return response.json()[0] if batch else response.json()

    assert await ask("open", "any.example") == original
    for name, (mode, domain) in cases.items():
        reply = await ask(name, domain if mode == "allow" else "page.example")
        for field, host in hosts_in(reply):
            if mode == "deny":
                assert not under(host, domain), (name, field)
            elif field not in MEDIA and field != "wrapper":
                assert under(host, domain), (name, field)
        for block, items in original.items():
            if block == "links":
                passing = [
                    i for i in items if under(urlsplit(i).hostname, domain) == (mode == "allow")
                ]
                assert reply[block] == passing
            elif isinstance(items, list):
                expected = [i for i in items if should_stay(i, block, endpoint, mode, domain)]
                assert names(reply[block]) == names(expected), (name, block)
