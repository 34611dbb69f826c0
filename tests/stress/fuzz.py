"""`make fuzz`: coverage-guided fuzzing of our own parsers. `fuzz.py TARGET [libFuzzer flags]`."""

import sys
from contextlib import suppress

import atheris
import orjson
import upa_url

with atheris.instrument_imports(include=["gateway"]):
    from gateway import providers
    from gateway.api.protocols.serper_fields import parse_query
    from gateway.endpoints import ENDPOINTS
    from gateway.errors import GatewayError
    from gateway.pipeline.fusion import fuse
    from gateway.policy.hosts import normalize_domain
    from gateway.policy.lists import ListError, parse_list
    from gateway.policy.query import Steering
    from gateway.providers.base import WrongShape
    from gateway.providers.retry_after import parse_retry_after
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
            assert (
                verdict.host == host or "google" in host or host.endswith((".goog", "project.org"))
            )
            assert not f".{host}".endswith(".bad.example")


def lists(data):
    lines = [text(data) for _ in range(3)]
    with suppress(ListError):
        for host in parse_list("list", "\n".join(lines)).rules.hosts():
            assert normalize_domain(host) == host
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
    endpoint = data.PickValueInList([e for e in ENDPOINTS.values() if provider.serves(e)])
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


TARGETS = {target.__name__: target for target in (hosts, lists, retry_after, requests, replies)}

if __name__ == "__main__":
    target = TARGETS[sys.argv.pop(1)]
    atheris.Setup(sys.argv, lambda raw: target(atheris.FuzzedDataProvider(raw)))
    atheris.Fuzz()
