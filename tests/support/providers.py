"""Each provider's wire format, written out by hand from its documentation.

`sends` is the exact request for FULL under POLICY. `reply` wraps a list of (url, snippet).
"""

from dataclasses import dataclass, field

from tests.support.upstream import Answer

FULL = {"q": "red fox", "num": 5, "gl": "de", "hl": "de", "tbs": "qdr:w"}
POLICY = 'include_domains = ["ok.example"]\nexclude_domains = ["bad.ok.example"]'
STEERED = "(red fox) (site:ok.example) -site:bad.ok.example"
OK, BAD = ["ok.example"], ["bad.ok.example"]
WEEK_AGO, TODAY = "2027-03-03", "2027-03-10"
PROMPT = "Search the web once for the query below, and cite each result.\n\nred fox"
PLACE = {"type": "approximate", "country": "DE"}


@dataclass
class Wire:
    request: str
    auth: str | None
    sends: dict
    ignores: str
    reply: object
    empty: object = field(default_factory=dict)
    bad_key: Answer = field(default_factory=lambda: Answer({}, 401))
    no_credit: Answer = field(default_factory=lambda: Answer({}, 402))
    flagged: object = field(default_factory=lambda: {"error": {"message": "broken"}})


def at(path, url="url", snippet="snippet", title="title", listed=False, **extra):
    def reply(hits):
        value = [{title: "T", url: u, snippet: [s] if listed else s} for u, s in hits]
        for name in reversed(path.split(".")):
            value = {name: value}
        return value | extra

    return reply


def claude(hits):
    found = [{"type": "web_search_result", "title": "T", "url": u} for u, _ in hits]
    citations = [{"url": u, "cited_text": s} for u, s in hits]
    return {
        "content": [
            {"type": "web_search_tool_result", "content": found},
            {"type": "text", "text": "Model prose", "citations": citations},
        ]
    }


def responses(hits):
    found = [{"title": "T", "url": f"{u}?utm_source=openai", "snippet": s} for u, s in hits]
    notes = [{"type": "url_citation", "title": "T", "url": u} for u, _ in hits]
    return {
        "status": "completed",
        "error": None,
        "output": [
            {"type": "web_search_call", "status": "completed", "results": found},
            {"type": "message", "content": [{"text": "Model prose", "annotations": notes}]},
        ],
    }


def code(name, status):
    return Answer({"error": {"code": name}}, status)


def responses_request(model, **tool):
    tools = [{"type": "web_search", "user_location": PLACE, **tool}]
    asked = {"input": PROMPT, "tools": tools, "include": ["web_search_call.results"]}
    return {"model": model, **asked, "max_tool_calls": 1, "store": False}


# fmt: off
WIRES = {
    "serper": Wire(
        "POST /search", "x-api-key", FULL | {"q": STEERED}, "",
        at("organic", "link"),
        empty={"searchParameters": {}},
        no_credit=Answer({"message": "Not enough credits"}, 400),
    ),
    "serply": Wire(
        "GET /v1/search", "x-api-key",
        {"q": STEERED, "num": "5", "gl": "de", "hl": "de", "tbs": "qdr:w"}, "",
        at("results", "link", "description", ads=[{"link": "https://ok.example/ad"}]),
    ),
    "brave": Wire(
        "GET /res/v1/web/search", "x-subscription-token",
        {"q": "(red fox) -site:bad.ok.example", "count": "5", "country": "DE", "search_lang": "de",
         "freshness": "pw", "goggles": "$discard\n$site=ok.example", "text_decorations": "false"},
        "", at("web.results", snippet="description"),
        bad_key=code("SUBSCRIPTION_TOKEN_INVALID", 422), no_credit=code("QUOTA_LIMITED", 429),
    ),
    "tavily": Wire(
        "POST /search", "Bearer",
        {"query": "red fox", "max_results": 5, "search_depth": "basic", "country": "germany",
         "time_range": "week", "include_domains": OK, "exclude_domains": BAD}, "hl",
        at("results", snippet="content", answer="Model prose"), no_credit=Answer({}, 432),
    ),
    "searxng": Wire(
        "GET /search", "Bearer",
        {"q": STEERED, "format": "json", "categories": "general", "pageno": "1",
         "language": "de-DE", "time_range": "week"}, "",
        at("results", snippet="content", unresponsive_engines=[["bing", "timeout"]]),
        flagged={"results": [], "unresponsive_engines": [["bing", "timeout"]]},
    ),
    "you": Wire(
        "POST /v1/search", "x-api-key",
        {"query": "(red fox) -site:bad.ok.example", "count": 5, "country": "DE", "language": "DE",
         "freshness": "week", "include_domains": OK}, "",
        at("results.web", snippet="description"),
    ),
    "staan": Wire(
        "POST /v2/search/web", "Bearer",
        {"q": "(red fox) -site:bad.ok.example", "market": "de-de", "include_domains": OK}, "tbs",
        lambda hits: Answer(at("web.results")(hits), 201),
    ),
    "exa": Wire(
        "POST /search", "x-api-key",
        {"query": "red fox", "type": "auto", "numResults": 5, "userLocation": "DE",
         "startPublishedDate": f"{WEEK_AGO}T00:00:00.000Z", "includeDomains": OK,
         "excludeDomains": BAD, "contents": {"highlights": True}}, "hl",
        at("results", snippet="highlights", listed=True),
    ),
    "firecrawl": Wire(
        "POST /v2/search", "Bearer",
        {"query": "(red fox) -site:bad.ok.example", "limit": 5, "sources": [{"type": "web"}],
         "country": "DE", "tbs": "qdr:w", "includeDomains": OK, "highlights": False}, "hl",
        at("data.web", snippet="description", success=True), flagged={"success": False},
    ),
    "kagi": Wire(
        "POST /api/v1/search", "Bearer",
        {"query": "red fox", "limit": 5, "page": 1, "filters": {"region": "DE", "after": WEEK_AGO},
         "lens": {"sites_included": OK, "sites_excluded": BAD}}, "hl",
        at("data.search"), flagged={"error": [{"code": "x"}]},
    ),
    "linkup": Wire(
        "POST /v1/search", "Bearer",
        {"q": "red fox", "depth": "standard", "outputType": "searchResults", "maxResults": 5,
         "fromDate": WEEK_AGO, "includeDomains": OK, "excludeDomains": BAD}, "gl hl",
        at("results", snippet="content", title="name"),
        empty=code("SEARCH_QUERY_NO_RESULT", 400), no_credit=code("EXCEED_BUDGET_LIMIT", 429),
    ),
    "parallel": Wire(
        "POST /v1/search", "x-api-key",
        {"search_queries": ["red fox"], "mode": "basic", "advanced_settings": {
            "max_results": 5, "location": "DE",
            "source_policy": {"include_domains": OK, "after_date": WEEK_AGO}}}, "hl",
        at("results", snippet="excerpts", listed=True),
    ),
    "perplexity": Wire(
        "POST /search", "Bearer",
        {"query": "red fox", "max_results": 5, "search_context_size": "low", "country": "DE",
         "search_language_filter": ["de"], "search_recency_filter": "week",
         "search_domain_filter": OK}, "",
        at("results"),
    ),
    "serpapi": Wire(
        "GET /search.json", None,
        {"engine": "google_light", "q": STEERED, "gl": "de", "hl": "de", "as_qdr": "w"}, "",
        at("organic_results", "link", search_metadata={"status": "Success"}),
        empty={"search_metadata": {"status": "Success"}, "error": "No results for this query."},
        no_credit=Answer({"error": "Your account has run out of searches."}, 429),
        flagged={"search_metadata": {"status": "Error"}},
    ),
    "zai": Wire(
        "POST /api/paas/v4/web_search", "Bearer",
        {"search_engine": "search-prime", "search_query": "red fox", "count": 5}, "gl hl tbs",
        at("search_result", "link", "content"), no_credit=code("1113", 429),
    ),
    "ollama": Wire(
        "POST /api/web_search", "Bearer", {"query": "red fox", "max_results": 5}, "gl hl tbs",
        at("results", snippet="content"),
    ),
    "keenable": Wire(
        "POST /v1/search", "x-api-key",
        {"query": "red fox", "mode": "pro", "max_results": 5, "published_after": WEEK_AGO,
         "site": "ok.example"}, "gl hl",
        at("results", snippet="description"),
    ),
    "claude": Wire(
        "POST /v1/messages", "x-api-key",
        {"model": "claude-haiku-4-5-20251001", "max_tokens": 1024,
         "messages": [{"role": "user", "content": PROMPT}],
         "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1,
                    "allowed_domains": OK, "user_location": PLACE}]}, "hl tbs",
        claude, empty=claude([]),
        no_credit=Answer({"error": {"message": "Your credit balance is too low"}}, 400),
        flagged={"content": [{"type": "web_search_tool_result", "content": {"error_code": "x"}}]},
    ),
    "openai": Wire(
        "POST /v1/responses", "Bearer",
        responses_request("gpt-5.6-luna", filters={"allowed_domains": OK}), "hl tbs", responses,
        empty=responses([]), no_credit=code("insufficient_quota", 429),
        flagged={"status": "incomplete", "output": []},
    ),
    "muse": Wire(
        "POST /v1/responses", "Bearer", responses_request("muse-spark-1.3"), "hl tbs", responses,
        empty=responses([]), flagged={"status": "failed"},
    ),
}
# fmt: on
