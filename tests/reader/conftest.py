import pytest

from tests.support.gateway import upstream_table
from tests.support.web import Web


@pytest.fixture
async def web(new_upstream):
    return Web(await new_upstream())


@pytest.fixture
def reading(start, web, upstream):
    """Start a gateway that reads `web`, with no scraper unless asked for."""

    async def reading(*tables, settings="", scraper=False, **options):
        if not scraper:
            options.setdefault("upstreams", upstream_table("main", upstream.url))
        gateway = await start(*tables, reader=web.reader(settings), **options)

        async def read(place, client=None, **fields):
            return await gateway.post("/scrape", {"url": web.url(place), **fields}, client)

        gateway.read = read
        return gateway

    return reading
