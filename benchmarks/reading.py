"""The reader and answers, through HTTP, on recorded pages and questions."""

import json
import lzma
import math
import os
import re
import statistics
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import batched
from pathlib import Path

import trafilatura

from benchmarks import web
from benchmarks.rig import LOAD_CORE, finish, free_port
from gateway.answers.evidence import sources_of
from gateway.config.schema import AnswerTable
from gateway.reader.extract import run
from gateway.reader.passages import best_passages
from gateway.reader.values import Content, PageJob
from gateway.result import Row

_SENTENCE = "Foxes live in forests, fields and cities, where they hunt at dusk."
_POST = (
    f'<div class="comment"><a class="author" href="/u/{{0}}">user{{0}}</a><p>{_SENTENCE}</p></div>'
)
_HIDDEN = f'<style>.c{{0}} b{{{{display:none}}}}</style><p class="c{{0}}">{_SENTENCE} <b>no</b></p>'


def _repeated(form, start=""):
    return lambda count: start + "".join(map(form.format, range(count)))


SHAPES = {
    "paragraphs": _repeated(f"<p>{{}}. {_SENTENCE * 3}</p>"),
    "boxes 400 deep": _repeated(f"<div><p>{{}}. {_SENTENCE}</p></div>", "<div>" * 400),
    "links": _repeated(
        '<li><a href="https://h{0}.example/a/page">The page {0}</a> says more.</li>'
    ),
    "table rows": _repeated(
        "<tr><td>Row {0}</td><td>{0}.5</td><td>Kale and leeks</td></tr>", "<table>"
    ),
    "posts": _repeated(_POST),
    "style rules": _repeated(_HIDDEN),
}


def rows(rig):
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.web", port]
    site = rig.start(command, port, core=LOAD_CORE, body="", expect="organic")
    hosts = ", ".join(f'"{name}" = "127.0.0.1"' for name in web.SITES)
    reader = f'hosts = {{ {hosts} }}\nports = [{port}]\nallow_networks = ["127.0.0.1"]'
    base = f"http://{web.SITES[0]}:{port}"

    gateway = rig.serpgate(rig.site(rig.table("main", scraper=False), reader=reader))
    yield from _quality(gateway, base)
    yield from map(_growth, SHAPES)
    yield _saturated(gateway, base)
    finding = f'[upstreams.main]\nbase_url = "http://127.0.0.1:{site.port}"\napi_key = "key"'
    yield _beside(rig.serpgate(rig.site(finding, reader=reader)))
    model = f'{finding}\n[answer]\nbase_url = "http://127.0.0.1:{port}/v1"\nmodel = "any"'
    yield _answer(rig.serpgate(rig.site(model, reader=reader)))
    yield _prompts()
    yield from map(_passages, ("en", "zh"))


def _quality(gateway, base):
    def read(number):
        body = json.dumps({"url": f"{base}/page/{number}", "includeMarkdown": True})
        with suppress(AssertionError):
            return json.loads(gateway.but(path="/scrape", body=body).ask())["text"]
        return ""

    def extract(page):
        return trafilatura.extract(page["html"], page["url"], output_format="markdown") or ""

    pages, scores, ours, theirs = web.pages(), defaultdict(list), [], []
    for number in range(10):
        read(f"{number}?warm"), extract(pages[number])
    # They take turns, so that both see the machine at the same speed.
    seconds = peer_seconds = 0
    for numbers in batched(range(len(pages)), 25, strict=False):
        before = _cpu_seconds(gateway)
        ours += map(read, numbers)
        seconds += _cpu_seconds(gateway) - before
        started = time.process_time()
        theirs += (extract(pages[number]) for number in numbers)
        peer_seconds += time.process_time() - started
    ratio = f"{peer_seconds / seconds:.1f}x trafilatura alone"
    yield "Pages per CPU second", f"{len(pages) / seconds:.0f}", ratio
    jobs = [
        PageJob(page["url"], "text/html; charset=utf-8", page["html"].encode()) for page in pages
    ]
    yield "The same without HTTP", *_beside_peer(jobs, pages, extract)
    for page, *texts in zip(pages, ours, theirs, strict=True):
        for kind in ("all pages", page["type"]) if page["truth"].strip() else ():
            scores[kind].append([_score(text, page["truth"]) for text in texts])
    for kind, rows in sorted(scores.items()):
        own, other = (_means(side) for side in zip(*rows, strict=True))
        yield f"Word F1 and recall, {kind} ({len(rows)})", own, f"trafilatura {other}"
    own, other = (sum(r < 0.5 for _, r in side) for side in zip(*scores["all pages"], strict=True))
    yield "Pages that lose half their text", str(own), f"trafilatura {other}"


def _beside_peer(jobs, pages, extract):
    seconds = [0, 0]
    for numbers in batched(range(len(pages)), 25, strict=False):
        for side, (work, inputs) in enumerate(((run, jobs), (extract, pages))):
            started = time.process_time()
            for number in numbers:
                work(inputs[number])
            seconds[side] += time.process_time() - started
    return f"{len(pages) / seconds[0]:.0f}", f"{seconds[1] / seconds[0]:.1f}x trafilatura alone"


def _growth(shape):
    """A page of this shape at 1 MB and at 10 MB, in a worker's own code."""

    def seconds(size):
        count = size // len(SHAPES[shape](1000)) * 1000
        job = PageJob("https://a.example/", "text/html", SHAPES[shape](count).encode())
        started = time.process_time()
        assert isinstance(run(job), Content)
        return time.process_time() - started

    small, large = seconds(1_000_000), seconds(9_500_000)
    return f"9.5 MB of {shape}", f"{large:.1f} s", f"{large / small:.1f}x the time of 1 MB"


def _score(got, wanted):
    a, b = (Counter(re.findall(r"\w+", text.lower())) for text in (got, wanted))
    return 2 * (a & b).total() / (a.total() + b.total()), (a & b).total() / b.total()


def _means(scores):
    return ", ".join(f"{statistics.mean(each):.3f}" for each in zip(*scores, strict=True))


def _cpu_seconds(gateway):
    """With its workers', living or ended."""
    own = Path(f"/proc/{gateway.process.pid}")
    workers = [pid for file in own.glob("task/*/children") for pid in file.read_text().split()]
    stats = (Path(f"/proc/{pid}/stat").read_text().split() for pid in (own.name, *workers))
    return sum(int(ticks) for stat in stats for ticks in stat[13:17]) / os.sysconf("SC_CLK_TCK")


def _saturated(gateway, base):
    def slow_search():
        times, end = [], time.monotonic() + 6
        while time.monotonic() < end:
            started = time.monotonic()
            gateway.ask()
            times.append(time.monotonic() - started)
            time.sleep(0.005)
        return statistics.quantiles(times, n=100)[98] * 1000

    idle = slow_search()
    body = json.dumps({"url": f"{base}/page/0?@"})
    load = gateway.but(path="/scrape", body=body, expect='"text"').start_load(16, 9)
    time.sleep(1)
    busy = slow_search()
    assert load.poll() is None, "the searches outlasted the load"
    figure = f"{busy:.1f} ms, {finish(load)['errors']} failed reads"
    return "99th percentile of searches, 16 callers reading", figure, f"{idle:.1f} ms when idle"


def _beside(gateway):
    def milliseconds(pages):
        started = time.monotonic()
        gateway.but(body=json.dumps({"q": "how to choose @", "readPages": pages})).ask()
        return (time.monotonic() - started) * 1000

    first = milliseconds(5)
    alone, reading = (statistics.median(milliseconds(n) for _ in range(15)) for n in (0, 5))
    extra = reading - alone - web.DELAY_SECONDS * 1000
    figure = f"{reading:.0f} ms; {first:.0f} ms when workers must start"
    return "A search with five 500 ms pages", figure, f"{extra:.0f} ms over the search and a page"


def _answer(gateway):
    def milliseconds():
        started = time.monotonic()
        text = gateway.but(path="/answer", body='{"q": "how to choose @"}').ask()
        assert json.loads(text)["mode"] == "model"
        return (time.monotonic() - started) * 1000

    first, usual = milliseconds(), statistics.median(milliseconds() for _ in range(15))
    extra = f"{usual - web.DELAY_SECONDS * 1000:.0f} ms over a page"
    name = "An answer from five 500 ms pages, with an instant search and model"
    return name, f"{usual:.0f} ms; {first:.0f} ms for the first", extra


def _prompts():
    """The page that holds the answer is among five, in each place in turn."""
    data, ours, theirs = _questions("en"), [], []
    pages, budget = data["pages"], AnswerTable().max_prompt_characters
    for number, each in enumerate(data["questions"]):
        five = [pages[(each["page"] + n - number % 5) % len(pages)] for n in range(5)]
        sources = sources_of([Row("", "", "", "", p, {}, {}) for p in five], each["q"], budget)
        wanted = pages[each["page"]][each["start"] : each["end"]]
        ours.append((wanted in sources[number % 5].text, sum(len(s.text) for s in sources)))
        theirs.append((each["end"] <= 5000, sum(len(page[:5000]) for page in five)))
    own, other = (
        "{:.3f} in {:,.0f} characters".format(*map(statistics.fmean, zip(*pairs, strict=True)))
        for pairs in (ours, theirs)
    )
    return "The prompt holds the answer, en", own, f"each page's first 5,000: {other}"


def _questions(language):
    with lzma.open(web.DATA / "questions" / f"qa-xquad-{language}.json.xz") as file:
        return json.load(file)


def _passages(language):
    data = _questions(language)

    def share(select):
        found, started = 0, time.process_time()
        for each in data["questions"]:
            page = data["pages"][each["page"]]
            found += page[each["start"] : each["end"]] in select(page, each["q"], 1500)
        count = len(data["questions"])
        return f"{found / count:.3f} in {(time.process_time() - started) * 1000 / count:.1f} ms"

    return (
        f"Answer within 1,500 characters, {language}",
        share(best_passages),
        f"BM25 {share(_bm25)}",
    )


def _bm25(page, query, limit):
    """The textbook form: pieces of 500 characters, by words or pairs of Chinese characters."""

    def terms(text):
        return re.findall(r"[a-z0-9]+", text.lower()) + re.findall("(?=([\u4e00-\u9fff]{2}))", text)

    pieces = {
        page[i : i + 500]: Counter(terms(page[i : i + 500])) for i in range(0, len(page), 500)
    }
    usual, scores = statistics.fmean(c.total() for c in pieces.values()), Counter()
    for term in set(terms(query)):
        having = {piece: counts for piece, counts in pieces.items() if term in counts}
        rarity = math.log(1 + (len(pieces) - len(having) + 0.5) / (len(having) + 0.5))
        for piece, counts in having.items():
            length = 0.25 + 0.75 * counts.total() / usual
            scores[piece] += rarity * counts[term] * 2.2 / (counts[term] + 1.2 * length)
    return "\n".join(piece for piece, _ in scores.most_common(limit // 500))
