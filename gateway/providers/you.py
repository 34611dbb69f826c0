"""You.com. One call answers with web and news results alike."""

from gateway.providers.base import X_API_KEY
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import (
    GOOGLE_LANGUAGES,
    MAIN_MARKETS,
    listed_country,
    listed_language,
)
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

_ALL = Supports(
    max_count=100,
    max_page=10,
    country=listed_country(MAIN_MARKETS),
    language=listed_language(
        "AR EU BN BG CA ZH-HANS ZH-HANT HR CS DA NL EN EN-GB ET FI FR GL DE EL GU HE HI HU IS IT "
        "JA KN KO LV LT MS ML MR NB PL PT-BR PT-PT PA RO RU SR SK SL ES SV TA TE TH TR UK VI",
        GOOGLE_LANGUAGES,
    ),
    periods="dwmy",
    dates=Dates.RANGE,
    domains=DomainLists(500, 500),
    operators=True,
)
_LISTS = {"search": "results.web", "news": "results.news"}


def build(search: Search) -> Outbound:
    return post(
        "/v1/search",
        query=search.query,
        count=search.count,
        offset=search.page - 1,
        country=search.country,
        language=search.language,
        freshness=search.period_name or search.span,
        include_domains=search.include,
        exclude_domains=search.exclude,
    )


PROVIDER = Adapter(
    name="you",
    safe_search={"safesearch": "strict"},
    base_url="https://ydc-index.io",
    key_env="YDC_API_KEY",
    auth=X_API_KEY,
    supports={"search": _ALL, "news": _ALL},
    build=build,
    read=rows_at(_LISTS, snippet="description|snippets", date="page_age", imageUrl="thumbnail_url"),
)
