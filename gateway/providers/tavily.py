"""Tavily. Its images name no source page, so they cannot be judged and are not offered."""

from copy import replace
from datetime import date, timedelta

from gateway.providers.base import Problem
from gateway.providers.translate.adapter import Adapter, Outbound, Scraper, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import first, rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

COUNTRIES = dict(
    entry.strip().split(" ", 1)
    for entry in """
    AE united arab emirates, AR argentina, AT austria, AU australia, BE belgium, BR brazil,
    CA canada, CH switzerland, CL chile, CN china, CO colombia, CZ czech republic, DE germany,
    DK denmark, EG egypt, ES spain, FI finland, FR france, GB united kingdom, GR greece,
    HU hungary, ID indonesia, IE ireland, IL israel, IN india, IT italy, JP japan, KE kenya,
    KR south korea, MX mexico, MY malaysia, NG nigeria, NL netherlands, NO norway,
    NZ new zealand, PE peru, PH philippines, PK pakistan, PL poland, PT portugal, RO romania,
    RU russia, SA saudi arabia, SE sweden, SG singapore, TH thailand, TR turkey, TW taiwan,
    UA ukraine, US united states, VN vietnam, ZA south africa
    """.split(",")  # noqa: SIM905
)
_NEWS = Supports(
    max_count=20,
    periods="dwmy",
    dates=Dates.RANGE,
    domains=DomainLists(300, 150, together=True),
    max_query=400,
)


def country(gl: str, hl: str) -> str | None:
    return COUNTRIES.get(country_code(gl, hl) or "")


def build(search: Search) -> Outbound:
    until = search.until
    if until and until == search.since and until < date.max:
        # Tavily refuses a range that starts and ends on one day.
        until += timedelta(days=1)
    return post(
        "/search",
        query=search.query,
        max_results=search.count,
        search_depth="basic",
        topic="news" if search.endpoint == "news" else None,
        country=search.country,
        time_range=search.period_name,
        start_date=search.since,
        end_date=until,
        include_domains=search.include,
        exclude_domains=search.exclude,
        include_raw_content="markdown" if search.with_pages else None,
    )


PROVIDER = Adapter(
    name="tavily",
    base_url="https://api.tavily.com",
    key_env="TAVILY_API_KEY",
    supports={"search": replace(_NEWS, country=country), "news": _NEWS},
    build=build,
    read=rows_at(
        "results",
        snippet="content",
        date="published_date",
        pageText="raw_content",
        native="score content favicon",
    ),
    scraper=Scraper(lambda page: post("/extract", urls=[page.url]), first, markdown="raw_content"),
    options="search_depth chunks_per_source topic country exact_match language include_favicon",
    statuses={432: Problem.CREDITS, 433: Problem.CREDITS},
)
