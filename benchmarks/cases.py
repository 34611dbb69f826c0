"""What is measured. Each case yields rows of (what, figure, comparison)."""

import asyncio
import json
import signal
import statistics
import subprocess
import time
import timeit

from benchmarks import abuse, reading, stored
from benchmarks.rig import BIN, POLICY, SERVER_CORE, Rig, finish, free_port, pinned
from gateway.policy.sensitive import secrets_in

NAMED_SCRAPER = '[routes]\nscrape = ["main"]\n'
SERVERS = ("hypercorn", "granian", "uvicorn")
CASES = {}
rates = {}
"""Requests per second by server, for the chart."""


def case(title):
    def register(function):
        CASES[function.__name__] = title, function
        return function

    return register


def rate(result):
    return f"{result['rate']:,.0f}/s, {result['errors']} errors"


def share(result, other, name, key="rate"):
    return f"{result[key] / other[key]:.0%} of {name}"


def against(results, base):
    for name, result in results.items():
        yield name, rate(result), share(result, results[base], "the first") if name != base else ""


@case("Beside its peers: 64 connections, an instant upstream")
def peers(rig):
    targets = {
        **{f"serpgate on {server}": rig.serpgate(server=server) for server in SERVERS},
        **{f"0.2.0 on {server}": rig.released(server) for server in SERVERS[:2]},
        "LiteLLM": rig.litellm(),
        "Plain Starlette + httpx": rig.plain(),
        "nginx": rig.nginx(),
    }
    floors = {f"{server} relaying only": rig.bare(server, path="/relay") for server in SERVERS[:2]}
    targets |= floors
    results = rig.compare(targets, rounds=3 * rig.rounds)
    litellm, plain = (results[name]["rate"] for name in ("LiteLLM", "Plain Starlette + httpx"))
    for name, result in results.items():
        own = result["rate"]
        if name not in floors and "0.2.0" not in name:
            rates[name] = own
        yield name, rate(result), f"{own / litellm:.1f}x LiteLLM, {own / plain:.1f}x plain"

    targets = {name: targets[name] for name in ("serpgate on hypercorn", "LiteLLM", "nginx")}
    results = rig.compare({"direct": rig.direct, **targets}, connections=1, seconds=2)
    assert not any(result["errors"] for result in results.values())
    added = {name: results[name]["median_ms"] - results["direct"]["median_ms"] for name in targets}
    for name, own in added.items():
        ratio = f"1/{added['LiteLLM'] / own:.1f} of LiteLLM's" if name != "LiteLLM" else ""
        yield f"Added latency on one connection: {name}", f"{own:.2f} ms", ratio


@case("Start-up and idle memory")
def startup(rig):
    def once(start):
        target = start()
        time.sleep(1)
        figures = target.seconds_to_answer, target.megabytes("VmRSS")
        target.process.terminate()
        target.process.wait()
        return figures

    runs = [(*once(rig.serpgate), *once(rig.litellm)) for _ in range(rig.rounds)]
    seconds, memory, their_seconds, their_memory = map(statistics.median, zip(*runs, strict=True))
    ratio = f"1/{their_seconds / seconds:.1f} of LiteLLM's {their_seconds:.1f} s"
    yield "Start to first answer", f"{seconds:.2f} s", ratio
    ratio = f"1/{their_memory / memory:.1f} of LiteLLM's {their_memory:.0f} MB"
    yield "Idle memory", f"{memory:.0f} MB", ratio


@case("Many callers behind a slow upstream")
def slow(rig):
    for callers, delay in ((500, 300), (1000, 1000)):
        gateway = rig.serpgate(rig.site(rig.table("main", delay_ms=delay)))
        results = rig.compare({"own": gateway, "nginx": rig.nginx(delay)}, callers, 15, 1)
        figure = f"{rate(results['own'])}, {gateway.megabytes():.0f} MB at peak"
        comparison = share(results["own"], results["nginx"], "nginx")
        yield f"{callers:,} callers, {delay:,} ms", figure, comparison


@case("The cache")
def cache(rig):
    gateway = rig.serpgate()
    hits = gateway.but(body='{"q": "how to tune %"}')
    results = rig.compare({"miss": gateway, "hit": hits, "bare": rig.bare()})
    hit, miss, bare = results["hit"], results["miss"], results["bare"]
    comparison = f"{hit['rate'] / miss['rate']:.2f}x a miss, {share(hit, bare, 'a bare route')}"
    yield "Hit", rate(hit), comparison
    yield "Miss", rate(miss), ""
    yield "Bare Starlette route", rate(bare), ""


def million(seed=0):
    return "".join(
        f"spam-{n * 7919 % 1_000_003}-{seed}.example{n % 97}.com\n" for n in range(10**6)
    )


@case("Large configurations")
def scale(rig):
    listing = f'{POLICY}\nexclude_lists = ["big.txt"]'
    big = rig.serpgate(rig.site(policy=listing, files={"policies/big.txt": million()}))
    figure = f"{big.seconds_to_answer:.2f} s, {big.megabytes():.0f} MB at peak"
    yield "Start to first answer, 1,000,000 domains", figure, ""
    small = rig.serpgate()
    crowded = rig.serpgate(rig.site(clients=10_000))
    targets = {"10 domains, one client": small, "1,000,000 domains": big, "10,000 clients": crowded}
    yield from against(rig.compare_closely(targets), "10 domains, one client")

    replacement = big.folder / "next.txt"
    replacement.write_text(million(1))
    load = big.start_load(64, 20)
    time.sleep(1)
    seconds = _until_live(big, lambda: replacement.replace(big.folder / "policies/big.txt"))
    assert load.poll() is None, "the reload outlasted the load"
    result = finish(load)
    figure = f"live in {seconds:.1f} s, {result['errors']} errors, {big.megabytes():.0f} MB at peak"
    yield "Reloading the million under load", figure, f"slowest request {result['max_ms']:.0f} ms"

    yield "A policy edit under 50 callers", *_edits(small, 12)
    yield "The same with 10,000 clients", *_edits(crowded, 3)


def _edits(gateway, count):
    load, policy = gateway.start_load(50, 10), gateway.folder / "policies/default.toml"
    seconds = max(
        _until_live(gateway, lambda n=n: policy.write_text(f"{POLICY} # {n}")) for n in range(count)
    )
    result = finish(load)
    figure = f"live in {seconds:.2f} s at worst, {result['errors']} errors"
    return figure, f"slowest request {result['max_ms']:.0f} ms"


def _until_live(gateway, edit):
    def version():
        return json.loads(gateway.ask("GET", "/readyz"))["config_version"]

    before, started = version(), time.monotonic()
    edit()
    while version() == before:
        assert time.monotonic() < started + 60, "the edit never went live"
        time.sleep(0.02)
    return time.monotonic() - started


@case("Other providers and fusion")
def providers(rig):
    names = ("serper", "tavily", "serply")
    targets = {name: rig.serpgate(rig.site(rig.table("main", name))) for name in names}
    for ways in (3, 30):
        targets[f"{ways}-way fusion"] = _fusion(rig, [0] * ways)
    yield from against(rig.compare_closely(targets), "serper")

    alone = rig.serpgate(rig.site(rig.table("main", "serply", delay_ms=300)))
    results = rig.compare({"alone": alone, "fused": _fusion(rig, [100, 200, 300])}, 8, 2)
    assert not any(result["errors"] for result in results.values())
    comparison = share(results["fused"], results["alone"], "the slowest's time", "median_ms")
    yield "Fusing 100, 200 and 300 ms", f"{results['fused']['median_ms']:.0f} ms", comparison


def _fusion(rig, delays):
    names, kinds = [f"u{n}" for n in range(len(delays))], ("serper", "tavily", "serply")
    tables = [rig.table(names[n], kinds[n % 3], delay_ms=delay) for n, delay in enumerate(delays)]
    route = f"[routes]\ndefault = {{ fuse = {json.dumps(names)} }}"
    return rig.serpgate(rig.site("".join([*tables, route])))


_NEW_MCP_HEADERS = (
    "mcp-protocol-version: 2026-07-28",
    "mcp-method: tools/call",
    "mcp-name: web_search",
)


def _mcp_call(**more):
    tool = {"name": "web_search", "arguments": {"query": "how to tune @"}, **more}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})


def _budgeted(rig):
    site = rig.site(
        f"{rig.table('main')}cost_per_credit = 0.001\n[teams.all]\nbudget_per_month = 1e6"
    )
    with (site / "gateway.toml").open("a") as config:
        config.write('\nteam = "all"')
    return site


@case("TLS, MCP, Redis and budgets")
def doors(rig):
    folder, port = rig.folder(), free_port()
    subprocess.run([BIN / "serpgate", "cert", folder], check=True, capture_output=True)
    files = f'tls_cert_file = "{folder}/cert.pem"\ntls_key_file = "{folder}/key.pem"'
    gateway = rig.serpgate(rig.site(server=f'tls_listen = "127.0.0.1:{port}"\n{files}'))
    about = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    new_call = _mcp_call(_meta={f"io.modelcontextprotocol/{k}": v for k, v in about.items()})
    redis, setting = rig.redis()
    replica = rig.serpgate(rig.site(server=setting))
    targets = {
        "Plain HTTP": gateway,
        "TLS, kept alive": gateway.but(port=port, scheme="https"),
        "Open WebUI": gateway.but(path="/openwebui/search", body='{"query": "how to tune @"}'),
        "MCP": gateway.but(path="/mcp", body=_mcp_call(), expect="total_results"),
        "MCP, revision 2026-07-28": gateway.but(
            path="/mcp", body=new_call, expect="total_results", headers=_NEW_MCP_HEADERS
        ),
        "With Redis": replica,
        "With a team's budget": rig.serpgate(_budgeted(rig)),
    }
    targets["MCP"].ask()
    yield from against(rig.compare(targets), "Plain HTTP")
    crowd = {f"{name}, 640 connections": targets[name] for name in ("MCP", "With Redis")}
    yield from ((name, rate(result), "") for name, result in rig.compare(crowd, 640).items())
    assert "Redis is away" not in (replica.folder / "output").read_text()

    redis.send_signal(signal.SIGSTOP)
    result = replica.load(8, 3)
    redis.send_signal(signal.SIGCONT)
    yield (
        "While Redis hangs, 8 connections",
        rate(result),
        f"slowest request {result['max_ms']:.0f} ms",
    )


@case("Each protocol")
def protocols(rig):
    gateway, asked = rig.serpgate(), {"body": '{"query": "how to tune @"}', "expect": '"url"'}
    by_get = asked | {"method": "GET", "body": "q=how+to+tune+@&format=json"}
    targets = {
        "Serper": gateway,
        "Tavily": gateway.but(path="/tavily/search", **asked),
        "Exa": gateway.but(path="/exa/search", **asked),
        "Brave": gateway.but(path="/brave/res/v1/web/search", **by_get),
        "SearXNG": gateway.but(path="/searxng/search", **by_get),
        "Firecrawl": gateway.but(path="/v2/search", **asked),
        "Perplexity": gateway.but(path="/perplexity/search", **asked),
    }
    yield from against(rig.compare_closely(targets), "Serper")


@case("The query guard and ranking")
def guard(rig):
    ranks = f"prefer_domains = {json.dumps([f'site{n}.example' for n in range(1, 6)])}"
    policies = {
        "Guard off, no ranking": f'{POLICY}\n[guard]\nsecrets = "off"',
        "The default guard, five preferred domains": f"{POLICY}\n{ranks}",
    }
    body = '{"q": "how to tune connection pooling @"}'
    targets = {
        name: rig.serpgate(rig.site(policy=own), body=body) for name, own in policies.items()
    }
    yield from against(rig.compare_closely(targets), "Guard off, no ranking")
    for size in (64, 8192):
        # With a URL in it, since text with no URL and no long word is not scanned.
        text = ("https://a.example/ " + "connection pooling " * 500)[:size]
        seconds = min(timeit.repeat(lambda text=text: list(secrets_in(text)), number=100)) / 100
        yield f"Scanning {size:,} characters", f"{seconds / size * 1e9:.0f} ns each", ""


@case("Large requests and replies, one at a time")
def sizes(rig):
    def batch(size):
        return "/search", json.dumps([{"q": f"@ {n}"} for n in range(size)]), '"link"'

    images = "/images", '{"q": "@"}', '"imageUrl"'
    scrape = "/scrape", '{"url": "https://ok.example/@"}', '"text"'
    for name, kind, size, (path, body, expect) in (
        ("A batch of 10", "batch", 10, batch(10)),
        ("A batch of 100", "batch", 100, batch(100)),
        ("100 images", "images", 100, images),
        ("1,000 images", "images", 1000, images),
        ("A 1 MB scrape", "scrape", 1000, scrape),
        ("A 9.5 MB scrape", "scrape", 9500, scrape),
    ):
        table, asking = rig.table("main", kind=kind, size=size), {"path": path, "body": body}
        target = rig.serpgate(rig.site(table + NAMED_SCRAPER), expect=expect, **asking)
        (result,) = rig.compare({name: target}, 1, 1).values()
        yield name, f"{result['median_ms']:.1f} ms, {result['errors']} errors", ""


@case("Reading pages, and answers")
def reader(rig):
    yield from reading.rows(rig)


@case("The history, in SQLite")
def history(rig):
    yield from stored.rows(rig)


@case("At the limits, while another client searches")
def limits(rig):
    tables = [rig.table(name, "serper", *reply) for name, reply in abuse.ROUTES.items()]
    routes = "".join(f'{name} = ["{name}"]\n' for name in abuse.ROUTES)
    upstreams = f'{rig.table("main")}{"".join(tables)}[routes]\ndefault = ["main"]\n{routes}'
    files = {
        "policies/wide.txt": "".join(f"wide-{n}.example\n" for n in range(150)),
        "policies/wide.toml": 'include_lists = ["wide.txt"]\nmax_query_shards = 10',
    }
    for kind, size, _ in abuse.ROUTES.values():
        rig.direct.ask(path=f"/{kind}/{size}/0/")
    for name, inputs in (*((name, [name]) for name in abuse.INPUTS), ("All at once", abuse.INPUTS)):
        site = rig.site(upstreams, clients=3, files=files)
        with (site / "gateway.toml").open("a") as config:
            config.write('\npolicy = "wide"')
        gateway, requests = rig.serpgate(site, body='{"q": "cached"}'), abuse.requests(inputs)
        load = gateway.start_load(1, abuse.HOLD_SECONDS)
        statuses, other = asyncio.run(abuse.send(gateway.port, requests)), finish(load)
        answers = ", ".join(f"{status}: {count:,}" for status, count in sorted(statuses.items()))
        waited = f"slowest other search {other['max_ms']:.0f} ms, {other['errors']} errors"
        yield f"{name} ({answers})", f"{gateway.megabytes():.0f} MB at peak", waited
        gateway.process.kill()


@case("Commands")
def commands(rig):
    def seconds(*arguments):
        def once():
            started, command = time.monotonic(), pinned(SERVER_CORE, [BIN / "serpgate", *arguments])
            subprocess.run(command, cwd=rig.folder(), check=True, capture_output=True)
            return time.monotonic() - started

        return f"{statistics.median(once() for _ in range(rig.rounds)):.2f} s"

    for command in ("init", "key new bot", "cert tls"):
        yield f"`{command.split()[0]}`", seconds(*command.split()), ""
    lines, listing = million().splitlines(keepends=True), f'{POLICY}\nexclude_lists = ["big.txt"]'
    sites = [
        rig.site(policy=listing, files={"policies/big.txt": "".join(lines[:count])})
        for count in (10, 100_000, 1_000_000)
    ]
    for command in ("check", "explain a.example", "search query", "history", "usage"):
        times = (seconds(*command.split(), "--config", site / "gateway.toml") for site in sites)
        yield (
            f"`{command.split()[0]}`",
            ", ".join(times),
            "10, 100,000 and 1,000,000 listed domains",
        )


def run(name, rounds, seconds):
    with Rig(rounds, seconds) as rig:
        yield from CASES[name][1](rig)
