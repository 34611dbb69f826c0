"""Made-up replies with the blocks, sizes and spread of hosts that real ones have."""

import random
from functools import cache
from itertools import accumulate
from urllib.parse import quote

import orjson

DENIED = [f"denied{n}.example" for n in range(10)]
SERIAL = "########"
"""The upstream writes a new number here each time, so these hosts have never been judged."""
_WORDS = [f"{a}{b}{c}" for a in ("re", "in", "") for b in ("sol", "ban", "tur") for c in "aeio"]
_HOSTS = [
    f"{'www.' * (n % 2)}site{n}.{('com', 'org', 'co.uk', 'io')[n % 4]}" for n in range(50_000)
]
_POPULARITY = list(accumulate(1 / rank for rank in range(1, len(_HOSTS) + 1)))
_random = random.Random(7)


def _text(words):
    return " ".join(_random.choices(_WORDS, k=words))


def _link(host=None):
    if host is None:
        (popular,) = _random.choices(_HOSTS, cum_weights=_POPULARITY)
        kinds = (popular, popular.replace("site", f"site{SERIAL}-"), _random.choice(DENIED))
        (host,) = _random.choices(kinds, weights=(65, 20, 15))
    return f"https://{host}/{_text(_random.randint(2, 8)).replace(' ', '-')}"


def _thumbnail():
    return f"https://encrypted-tbn0.gstatic.com/images?q=tbn:{_random.randbytes(30).hex()}"


def _row(position):
    row = {"title": _text(9), "link": _link(), "snippet": _text(_random.randint(20, 36))}
    if _random.random() < 0.4:
        row["date"] = "Mar 4, 2026"
    if _random.random() < 0.2:
        host = row["link"].split("/")[2]
        row["sitelinks"] = [{"title": _text(3), "link": _link(host)} for _ in range(4)]
    return row | {"position": position}


def search():
    parameters = {"q": _text(4), "gl": "us", "hl": "en", "type": "search", "engine": "google"}
    reply = {"searchParameters": parameters}
    if _random.random() < 0.3:
        reply["knowledgeGraph"] = {
            "title": _text(2),
            "website": _link(),
            "imageUrl": _thumbnail(),
            "description": _text(30),
            "descriptionLink": _link(),
            "attributes": {_text(2): _text(3) for _ in range(5)},
        }
    reply["organic"] = [_row(n) for n in range(1, _random.randint(8, 10) + 1)]
    if _random.random() < 0.6:
        answers = ({"snippet": _text(35), "title": _text(8), "link": _link()} for _ in range(4))
        reply["peopleAlsoAsk"] = [{"question": _text(7), **answer} for answer in answers]
    if _random.random() < 0.8:
        reply["relatedSearches"] = [{"query": _text(4)} for _ in range(8)]
    return reply | {"credits": 1}


def images(count):
    def row(position):
        image, page = f"{_link()}.jpg", _link()
        inner = f"imgurl={quote(image, safe='#')}&tbnid=x&imgrefurl={quote(page, safe='#')}&w=1&h=1"
        return {
            "title": _text(8),
            "imageUrl": image,
            "imageWidth": 1200,
            "imageHeight": 900,
            "thumbnailUrl": _thumbnail(),
            "source": _text(2),
            "domain": page.split("/")[2],
            "link": page,
            "googleUrl": f"https://www.google.com/imgres?{inner}",
            "position": position,
        }

    return {"images": [row(n) for n in range(1, count + 1)], "credits": 2}


def scrape(kilobytes):
    return {"text": _text(kilobytes * 158), "links": [_link() for _ in range(200)], "credits": 2}


def results(link, snippet):
    """The same rows as another provider spells them."""
    rows = search()["organic"]
    return {
        "results": [{"title": r["title"], link: r["link"], snippet: r["snippet"]} for r in rows]
    }


def nested(depth, count):
    value = [{"link": f"https://wide-1.example/{n}"} for n in range(count)]
    for _ in range(depth):
        value = {"next": value}
    return value


@cache
def bodies(kind, size):
    make, count = {
        "serper": (search, 2000),
        "tavily": (lambda: results("url", "content"), 2000),
        "serply": (lambda: results("link", "description"), 2000),
        "batch": (lambda: [search() for _ in range(size)], 20),
        "images": (lambda: images(size), 20),
        "scrape": (lambda: scrape(size), 2),
        "padded": (lambda: search() | {"searchInformation": [_text(size * 158)]}, 2),
        "deep": (lambda: {"organic": [], "block": nested(28, size)}, 1),
        "zeros": (lambda: {"organic": [0] * size}, 1),
    }[kind]
    return [orjson.dumps(make()) for _ in range(count)]
