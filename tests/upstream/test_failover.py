import asyncio
import time
from collections import Counter

import pytest

from gateway.core.errors import GatewayError
from gateway.core.pool import Memory, Pool
from gateway.outbound import queue as pacing
from gateway.outbound.caller import Caller
from tests.support import until
from tests.support.gateway import upstream_table
from tests.support.upstream import Answer, Reset, page

OK = "https://ok.example/a"
NO_CREDIT = Answer({"message": "Not enough credits"}, 400)
FOR_EVER = 1000


@pytest.fixture
async def spare(new_upstream):
    return await new_upstream()


@pytest.fixture
def pair(start, upstream, spare):
    def pair(*settings, routes="", **options):
        tables = upstream_table("main", upstream.url, *settings, key="key-main")
        tables += upstream_table("spare", spare.url, key="key-spare")
        return start(
            f'[routes]\ndefault = ["main", "spare"]\n{routes}', upstreams=tables, **options
        )

    return pair


async def main_state(gateway):
    return (await gateway.ready(deep="true"))["upstreams"]["main"]


@pytest.mark.parametrize(
    ("answer", "tries", "reason"),
    [
        (NO_CREDIT, 1, "upstream_credits"),
        (Answer({}, 403), 1, "upstream_auth"),
        (Answer({}, 500), 3, "upstream_error"),
        (Answer({}, 429), 3, "upstream_rate_limited"),
        (Reset(), 3, "upstream_error"),
    ],
)
async def test_a_failing_upstream_is_passed_over_and_benched(
    pair, upstream, spare, answer, tries, reason
):
    gateway = await pair()
    upstream.answers(answer)
    for _ in range(5):
        assert (await gateway.search()).headers["x-gateway-upstream"] == "spare"
    assert [seen.headers["x-api-key"] for seen in upstream.seen] == ["key-main"] * tries
    assert [seen.headers["x-api-key"] for seen in spare.seen] == ["key-spare"] * 5
    assert await main_state(gateway) == {"state": "benched", "reason": reason}
    assert await gateway.metric("upstream_benched", upstream="main") == 1


async def test_a_benched_upstream_is_probed_and_comes_back(pair, upstream):
    gateway = await pair("bench_seconds = 0.2")
    upstream.answers(NO_CREDIT, page(OK))
    await gateway.search()
    await asyncio.sleep(0.25)
    assert (await gateway.search()).headers["x-gateway-upstream"] == "main"
    assert await main_state(gateway) == {"state": "ok"}


async def test_a_bench_outlives_a_reload(pair, upstream):
    gateway = await pair()
    upstream.answers(NO_CREDIT)
    await gateway.search()
    await gateway.edit_policy("allow_all = true")
    assert (await main_state(gateway))["state"] == "benched"


async def test_the_only_upstream_is_tried_even_while_benched(gateway, upstream):
    upstream.answers(NO_CREDIT, page(OK))
    await gateway.search()
    assert await gateway.links() == [OK]


async def test_a_callers_own_mistake_benches_nothing(pair, upstream, spare):
    gateway = await pair(f'scrape_base_url = "{upstream.url}"', routes='scrape = ["main"]')
    upstream.answers(lambda seen: Answer({"message": "No"}, 500 if seen.path == "/" else 400))
    for _ in range(4):
        assert (await gateway.search()).status_code == 400
        assert (await gateway.post("/scrape", {"url": OK})).status_code == 502
    assert (await main_state(gateway), spare.seen) == ({"state": "ok"}, [])


@pytest.mark.parametrize("fate", ["killed", "out of credit"])
async def test_losing_the_first_upstream_under_load_fails_no_request(pair, upstream, spare, fate):
    gateway, statuses = await pair(), Counter()

    async def call():
        while len(spare.seen) < 200:
            statuses[(await gateway.search()).status_code] += 1

    callers = asyncio.gather(*(call() for _ in range(20)))
    await until(lambda: len(upstream.seen) > 100)
    await upstream.stop() if fate == "killed" else upstream.answers(NO_CREDIT)
    await callers
    assert set(statuses) == {200}


async def test_each_upstream_has_its_own_retries(quick_backoff, pair, upstream, spare):
    gateway = await pair("max_retries = 2")
    upstream.answers(Answer({}, 503))
    spare.answers(Answer({}, 504))
    assert (await gateway.search()).status_code == 504
    assert (len(upstream.seen), len(spare.seen)) == (3, 1)


async def test_one_deadline_covers_the_whole_route(pair, upstream, spare):
    gateway = await pair(server="deadline_seconds = 0.2")
    upstream.answers(Answer(page(OK), delay=30))
    assert (await gateway.search()).status_code == 504
    assert spare.seen == []


async def test_an_endpoint_can_have_its_own_route(pair):
    gateway = await pair(routes='images = ["spare"]')
    responses = [await gateway.post(path, {"q": "q"}) for path in ("/images", "/news")]
    assert [response.headers["x-gateway-upstream"] for response in responses] == ["spare", "main"]


async def test_max_concurrency_holds_the_rest_in_a_queue(start, upstream, gate):
    gateway = await start(main="max_concurrency = 2")
    upstream.answers(Answer(page(OK), gate=gate))
    searches = asyncio.create_task(gateway.statuses(10))

    async def queued():
        return await gateway.metric("upstream_waiting") == 8 and len(upstream.seen) == 2

    await until(queued)
    gate.set()
    assert await searches == [200] * 10


async def test_requests_per_second_spaces_calls_out(start):
    gateway, clock = await start(main="requests_per_second = 20"), asyncio.get_running_loop().time
    started = clock()
    assert await gateway.statuses(11) == [200] * 11
    assert clock() - started >= 0.49


async def queue_up(clients, seconds=FOR_EVER):
    """The order in which clients get their turn, with "-" for each that is turned away."""
    order, queue = [], pacing.FairQueue(1)

    def acquire(client):
        caller = Caller(id="", memory=Memory(Pool(), client))
        return queue.acquire(caller, time.monotonic() + seconds)

    async def wait(client):
        try:
            await acquire(client)
        except GatewayError:
            order.append(f"-{client}")
        else:
            order.append(client)
            queue.release(client)

    await acquire("first")
    tasks = [asyncio.create_task(wait(client)) for client in clients]
    await asyncio.sleep(0.01)
    queue.release("first")
    await asyncio.gather(*tasks)
    assert (queue.active, queue.waiting) == (0, 0)
    return " ".join(order)


async def test_a_busy_client_cannot_starve_a_quiet_one():
    assert await queue_up("aaaabb") == "a b a b a a"


async def test_a_full_queue_turns_away_the_busiest_client(monkeypatch):
    monkeypatch.setattr(pacing, "MAX_WAITING", 3)
    assert await queue_up("aaab") == "-a a b a"


async def test_a_wait_in_the_queue_is_bounded():
    assert await queue_up("a", seconds=0) == "-a"
