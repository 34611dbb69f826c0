"""`make fuzz`: coverage-guided fuzzing of our own parsers. `fuzz.py TARGET [libFuzzer flags]`."""

import asyncio
import re
import sys
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_network
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import atheris
import orjson
import upa_url
from markdown_it import MarkdownIt
from starlette.requests import Request

with atheris.instrument_imports(include=["gateway"]):
    from gateway import providers
    from gateway.answers.citations import Citations
    from gateway.answers.question import Source
    from gateway.api.protocols import PROTOCOLS
    from gateway.api.protocols.serper import parse_query
    from gateway.core.endpoints import ENDPOINTS
    from gateway.core.errors import GatewayError
    from gateway.policy.addresses import literal_address, points_inward
    from gateway.policy.hosts import normalize_domain, normalize_suffix
    from gateway.policy.lists import ListError, parse_list
    from gateway.policy.query import Steering
    from gateway.policy.wrappers import destination, embedded_links, may_wrap
    from gateway.providers.base import WrongShape
    from gateway.providers.retry_after import parse_retry_after
    from gateway.reader.dialer import admits
    from gateway.search.fusion import fuse
    from tests.support.policies import filtered, policy

# Regular expressions give a fuzzer no coverage to follow, so it is handed their vocabulary.
WORDS = """
    https:// http:// // www. google.com /url?q= /goto?url= &url= /amp/s/ /imgres?imgurl=
    /translate?u= .translate.goog .cdn.ampproject.org /c/s/ ?_x_tr_enc=0,1 0- xn--
    bad.example ok.example /p /../ site: -site: OR
    %2e %2F %25 %DA [::1] 0x7f.1 :443 ü ß 。 \u200d || ^ $doc *://*. /* @@ ## 0.0.0.0 domain
    $discard,site= address=/ cname local-zone: badfilter .* web.archive.org /web/2024/ i0.wp.com
    Sun, Sunday, 06 29 Feb -Feb- 1994 9999 00:00:60 GMT qdr: cdr:1,cd_min: 1/2/2026 data:image/
""".split()  # noqa: SIM905
NAMES = """
    link website title source displayedLink imageUrl pdfUrl sitelinks bookingLinks attributes other
    organic images shopping knowledgeGraph descriptionLink suggestions value question metadata links
    q url num page gl hl tbs results web data content citations output annotations type error
""".split()  # noqa: SIM905
POLICIES = [
    policy(deny=["bad.example", "ok.example/p", "@@||ok.example/p/q"]),
    policy(allow=["ok.example", "google.com/p"], deny=["bad.example"]),
]


def text(data):
    def piece():
        kind = data.ConsumeIntInRange(0, 9)
        if kind < 2:
            return " " if kind else data.ConsumeUnicodeNoSurrogates(2)
        return data.PickValueInList(WORDS)

    return "".join(piece() for _ in range(data.ConsumeIntInRange(0, 10)))


def value(data, depth=0):
    kind, size = data.ConsumeIntInRange(0, 5 if depth < 5 else 2), data.ConsumeIntInRange(0, 4)
    if kind < 3:
        return text(data) if kind else data.PickValueInList([None, True, 0, 3, 1.5, 2**63])
    return [value(data, depth + 1) for _ in range(size)] if kind == 3 else members(data, depth + 1)


def members(data, depth=0):
    count = data.ConsumeIntInRange(0, 4)
    return {data.PickValueInList(NAMES): value(data, depth) for _ in range(count)}


def hosts(data):
    entry = text(data)
    with suppress(ValueError):
        entry = normalize_domain(entry)
        assert normalize_domain(entry) == entry
    link = f"https://{entry}"
    for under in POLICIES:
        under.enforced[ENDPOINTS["search"]].media.link(link)
        if (verdict := under.judge.link(link)).allowed:
            host = upa_url.URL(link).hostname.removesuffix(".")
            assert verdict.host == host or may_wrap(host), link
            assert not f".{host}".endswith(".bad.example")


def lists(data):
    lines = [text(data) for _ in range(3)]
    with suppress(ListError):
        for host in parse_list("list", "\n".join(lines)).rules.hosts():
            assert normalize_suffix(host) == host
        policy(lines, lines).judge.link(f"https://{text(data)}")


def retry_after(data):
    digits = [data.ConsumeIntInRange(0, top) for top in (39, 9999, 25, 61, 61)]
    forms = (
        "Sun, {0:02} Feb {1:04} {2:02}:{3:02}:{4:02} GMT",
        "Sunday, {0:02}-Feb-{3:02} {2:02}:{3:02}:{4:02} GMT",
        "Sun Feb {0:2} {2:02}:{3:02}:{4:02} {1:04}",
    )
    for header in (data.PickValueInList(list(forms)).format(*digits), text(data)):
        assert (parse_retry_after(header, 1.8e9) or 0) >= 0


def requests(data):
    """From a caller's body to a provider's request, and from its reply back."""
    provider = providers.provider(data.PickValueInList(list(providers.NAMES)))
    endpoint = data.PickValueInList(
        [e for e in ENDPOINTS.values() if provider.serves(e) and e.rows]
    )
    steering = Steering(("ok.example",), (), ("bad.example",), 2)
    with suppress(GatewayError, WrongShape):
        query = parse_query(endpoint, {"q": text(data), "tbs": text(data)} | members(data))
        for exchange in provider.plan_search([query], [steering], "model"):
            reply = members(data)
            provider.diagnose(data.PickValueInList([200, 400, 429]), reply)
            orjson.dumps(exchange.read(reply))


def replies(data):
    endpoint, under = data.PickValueInList(list(ENDPOINTS.values())), data.PickValueInList(POLICIES)
    reply = members(data)
    if endpoint.rows:
        reply[endpoint.rows] = [value(data) for _ in range(3)]
        fuse([reply, reply], endpoint)
    once = filtered(reply, under, endpoint.name).reply
    assert filtered(once, under, endpoint.name).reply == once
    assert b'link":"https://bad.example/' not in orjson.dumps(once)


def tables(data):
    """Lists that are one document: CSV and JSON."""
    separator = data.PickValueInList(list(",;\t|"))
    rows = [separator.join(text(data) for _ in range(2)) for _ in range(3)]
    as_json = orjson.dumps(data.PickValueInList([value(data), {"domains": value(data)}])).decode()
    for content in ("\n".join([f"rank{separator}domain", *rows]), "\n".join(rows), as_json):
        with suppress(ListError):
            for host in parse_list("list", content).rules.hosts():
                assert normalize_suffix(host) == host


def addresses(data):
    """Nothing is dialled. The standard library and a second URL parser are the references."""
    four = IPv4Address(data.ConsumeIntInRange(0, 2**32 - 1))
    prefix = data.PickValueInList(["::", "::ffff:", "64:ff9b::", "2002::", "fe80::", "2001::"])
    six = IPv6Address(data.ConsumeIntInRange(0, 2**128 - 1))
    for address in (four, six, IPv6Address(f"{prefix}{four}")):
        assert not admits(address, [], own=False) or (
            address.is_global and not address.is_multicast
        )
        assert not admits(address, [ip_network("0.0.0.0/0"), ip_network("::/0")], own=True)
    forms = ["{}", "0x{:x}", "0{:o}", "%3{}"]
    spelt = ".".join(data.PickValueInList(forms).format(part) for part in four.packed)
    for host in (spelt, int(four), f"[{prefix}{four}]", text(data)):
        if not points_inward(link := f"http://{host}/") and (parsed := upa_url.URL.parse(link)):
            assert (address := literal_address(parsed.hostname)) is None or address.is_global, link


MIRRORS = """
    web.archive.org/web/2024/ archive.ph/ r.jina.ai/ 12ft.io/proxy?q= wsrv.nl/?url=
    webcache.googleusercontent.com/search?q=cache: www.google.com/url?q= l.facebook.com/l.php?u=
    www.youtube.com/redirect?q= translate.google.com/translate?u= duckduckgo.com/l/?uddg=
""".split()  # noqa: SIM905


def mirrors(data):
    """However it is wrapped, a denied page is never read."""
    link = f"https://bad.example/{text(data)}"
    for _ in range(data.ConsumeIntInRange(1, 4)):
        mirror = data.PickValueInList(MIRRORS)
        link = f"https://{mirror}{quote(link, safe='') if '=' in mirror else link}"
    assert not POLICIES[0].judge.to_fetch(link).allowed, link
    any_link = f"https://{data.PickValueInList(MIRRORS)}{text(data)}"
    POLICIES[1].judge.to_fetch(any_link), destination(any_link), embedded_links(any_link)


class Parsed(Exception):
    """The handler has got as far as the pipeline."""


def _parsed(*_):
    raise Parsed


OPERATIONS = [each for protocol in PROTOCOLS if protocol.vendor for each in protocol.operations]
_LOOP = asyncio.new_event_loop()


def vendors(data):
    """A vendor's request is either taken or refused with a message."""
    operation = data.PickValueInList(OPERATIONS)
    names = [*operation.form.model_fields, "other"]
    given = {"query": "a", "q": "a", "url": "a", "urls": ["a"], "format": "json"}
    given |= {data.PickValueInList(names): value(data, 3) for _ in range(3)}
    parts = SimpleNamespace(
        search=_parsed, read=_parsed, read_each=_parsed, gather=_parsed, begin=_parsed
    )
    gateway = SimpleNamespace(searcher=parts, reader=parts, answerer=parts)
    context = SimpleNamespace(
        body=orjson.dumps(given),
        allowance=SimpleNamespace(count=lambda _: asyncio.sleep(0)),
        client=SimpleNamespace(policy=POLICIES[0]),
    )
    scope = {"type": "http", "method": operation.methods[0], "headers": []}
    request = Request(scope | {"query_string": urlencode(given).encode()})
    with suppress(GatewayError, Parsed):
        _LOOP.run_until_complete(operation.handler(gateway, context, request))


SOURCE = "https://ok.example/a"
MARKS = [*"[]()!<>:/\\`,.\n 17", "[1]", "[7]", "【1】", "<a href=", "&#47;", "\u200b", SOURCE]


def citations(data):
    """However the stream is cut, nothing but a source renders as a link."""
    pieces = (data.PickValueInList([*MARKS, text(data)]) for _ in range(12))
    checker, written = Citations([Source(1, "A", SOURCE, "Foxes hunt.")]), "".join(pieces)
    size = data.ConsumeIntInRange(1, 9)
    for start in range(0, len(written), size):
        checker.feed(written[start : start + size])
    checker.end(), checker.cited()
    rendered = MarkdownIt().render(checker.text)
    assert set(re.findall(r'<\w+ [^>]*?(?:href|src)="?([^">]*)', rendered)) <= {SOURCE}, written


_TARGETS = (
    hosts,
    lists,
    tables,
    retry_after,
    requests,
    replies,
    addresses,
    mirrors,
    vendors,
    citations,
)
TARGETS = {target.__name__: target for target in _TARGETS}

if __name__ == "__main__":
    target = TARGETS[sys.argv.pop(1)]
    atheris.Setup(sys.argv, lambda raw: target(atheris.FuzzedDataProvider(raw)))
    atheris.Fuzz()
