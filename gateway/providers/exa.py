"""Exa."""

from gateway.providers.base import X_API_KEY, Problem
from gateway.providers.translate.adapter import Adapter, Outbound, Scraper, by_code, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import first, rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

_ALL = Supports(
    max_count=100,
    country=country_code,
    dates=Dates.RANGE,
    domains=DomainLists(1000, 1000, together=True),
)


def build(search: Search) -> Outbound:
    return post(
        "/search",
        query=search.query,
        type="auto",
        numResults=search.count,
        category="news" if search.endpoint == "news" else None,
        userLocation=search.country,
        startPublishedDate=search.since and f"{search.since}T00:00:00.000Z",
        endPublishedDate=search.until and f"{search.until}T23:59:59.999Z",
        includeDomains=search.include,
        excludeDomains=search.exclude,
        contents={
            "highlights": True,
            "text": {"maxCharacters": 100_000} if search.with_pages else None,
        },
    )


PROVIDER = Adapter(
    name="exa",
    safe_search={"moderation": True},
    base_url="https://api.exa.ai",
    key_env="EXA_API_KEY",
    auth=X_API_KEY,
    supports={"search": _ALL, "news": _ALL},
    build=build,
    read=rows_at(
        "results",
        snippet="highlights|text",
        date="publishedDate",
        pageText="text",
        native="score author highlights highlightScores image favicon",
    ),
    scraper=Scraper(
        lambda page: post("/contents", urls=[page.url], text=True), first, markdown="text"
    ),
    options="type category userLocation includeText excludeText moderation "
    "startCrawlDate endCrawlDate",
    cost_field="costDollars.total",
    # Exa answers 403 for a site that it has not indexed, which does not mean a bad key.
    quirks=by_code("tag", {"SOURCE_NOT_AVAILABLE": Problem.STEERING}),
)
