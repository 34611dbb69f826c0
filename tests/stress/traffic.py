"""What the soak's callers ask for: every protocol, reads, answers, and inputs at the limits."""

import random

from tests.stress import faults

_MAX_TEXT = 8192


def _vendors_search(query):
    return random.choice(
        [
            ("/tavily/search", {"query": query}),
            ("/exa/search", {"query": query, "contents": {"text": False}}),
            (f"/brave/res/v1/web/search?q={query}", None),
            (f"/searxng/search?q={query}&format=json", None),
            ("/v2/search", {"query": query}),
            ("/perplexity/search", {"query": [query, "popular"]}),
            ("/openwebui/search", {"query": query}),
            _tool("web_search", query=query),
        ]
    )


def _read(url):
    return random.choice(
        [
            ("/scrape", {"url": url, "includeMarkdown": True}),
            ("/scrape", {"url": url, "q": "foxes"}),
            ("/tavily/extract", {"urls": [url]}),
            ("/exa/contents", {"urls": [url]}),
            ("/v2/scrape", {"url": url}),
            _tool("read_page", url=url),
        ]
    )


def _answer(query):
    query = f"{faults.WITH_PAGES} {query}"
    return random.choice(
        [
            ("/search", {"q": query, "readPages": 3}),
            ("/answer", {"q": query}),
            ("/answer", {"q": f"compare {query}", "stream": True}),
            ("/exa/answer", {"query": query}),
            ("/tavily/search", {"query": query, "include_answer": True}),
            _tool("answer", question=query),
        ]
    )


def _at_a_limit(query):
    """On either side of it."""
    more, deep = random.randrange(2), []
    for _ in range(30 + more):
        deep = [deep]
    return random.choice(
        [
            ("/search", [{"q": f"{query} {n}"} for n in range(100 + more)]),
            ("/places", {"q": "q" * (_MAX_TEXT + more)}),
            ("/search", {"q": query, "other": "x " * (520_000 + 10_000 * more)}),
            ("/search", {"q": query, "other": deep}),
            ("/search", {"q": query, "other": [0] * (19_990 + 20 * more)}),
            (
                "/search",
                {"q": query, "excludeDomains": [f"n{n}.example" for n in range(1200 + more)]},
            ),
        ]
    )


def _tool(name, **arguments):
    call = {"name": name, "arguments": arguments}
    return "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}


def any_request(web):
    """Its kind, its path, and its body or None."""
    roll = random.random()
    query = str(roll)
    if roll < 0.002:
        return "limit", *_at_a_limit(query)
    if roll < 0.008:
        return "answer", *_answer(query)
    if roll < 0.04:
        return "read", *_read(faults.any_page(web))
    if roll < 0.3:
        return "search", *_vendors_search(query)
    if roll < 0.5:
        return "search", "/search", {"q": f"popular {random.randrange(200)}"}
    if roll < 0.52:
        return "search", "/search", [{"q": f"{query} {n}"} for n in range(5)]
    return "search", "/scholar" if roll < 0.6 else "/search", {"q": query}
