"""A call that was sent is charged, whatever then happens to its reply or its caller."""

import json

import pytest

from tests.support import until
from tests.support.gateway import client
from tests.support.model import answer_table
from tests.support.sockets import post
from tests.support.upstream import Answer, page

PRICE = "cost_per_credit = 1"
PAGES = [{"url": f"https://ok.example/{n}"} for n in range(10)]


def team(budget):
    return f"[teams.all]\nbudget_per_month = {budget}", client("a", 'team = "all"')


async def test_a_batch_pays_for_the_parts_beside_one_that_fails(start, upstream):
    gateway, slow = await start(*team(5), main=PRICE), Answer({"text": "t", "credits": 2}, delay=1)
    upstream.answers(lambda seen: Answer({}, 500, delay=0.3) if seen.json == PAGES[9] else slow)
    assert (await gateway.post("/scrape", PAGES, "a")).status_code == 502
    assert gateway.last.cost == 2 * sum(seen.json != PAGES[9] for seen in upstream.seen) == 18
    assert (await gateway.post("/scrape", PAGES, "a")).json()["code"] == "budget_spent"


async def test_a_batch_whose_caller_hangs_up_pays_for_the_parts_sent(
    start, upstream, sockets, gate
):
    gateway = await start(*team(50), main=f"{PRICE}\nmax_concurrency = 5")
    upstream.answers(Answer({"text": "t", "credits": 1}, gate=gate))
    await sockets.send(gateway.port, post("/scrape", PAGES, "a"))
    await until(lambda: len(upstream.seen) == 5)
    sockets.hang_up()

    async def dropped():
        return await gateway.metric("upstream_waiting") == 0

    await until(dropped)
    gate.set()
    await until(gateway.audit)
    assert (gateway.last.cost, len(upstream.seen)) == (5, 5)


@pytest.mark.parametrize(
    "body",
    [b" " * 10_000_001, b"[" + b"0," * 300_000 + b"0]", b"<html>"],
    ids=["too large", "too complex", "not JSON"],
)
async def test_a_success_that_cannot_be_used_spends_the_budget(start, upstream, body):
    gateway = await start(*team(3), main=PRICE)
    upstream.answers(Answer(body))
    codes = [(await gateway.post("/scrape", each, "a")).json()["code"] for each in PAGES[:4]]
    assert codes == ["upstream_bad_reply"] * 3 + ["budget_spent"]


async def test_a_refusal_costs_nothing(start, upstream):
    gateway = await start(main=PRICE)
    upstream.answers(Answer({}, 503))
    await gateway.search()
    await upstream.stop()
    await gateway.search()
    assert [(each.code, each.cost) for each in gateway.audit()] == [
        ("upstream_error", 0),
        ("upstream_unreachable", 0),
    ]


@pytest.mark.parametrize(
    ("chunks", "tokens_out"),
    [
        ([{"choices": [{"delta": {"reasoning_content": "x" * 400}}]}], 100),
        (
            [
                {"usage": {"prompt_tokens": 0, "completion_tokens": 0}},
                {"choices": [{"delta": {"content": "x" * 40}}]},
            ],
            10,
        ),
        ([{"choices": [{"delta": {"content": "x" * 25_000}}]}], 6250),
    ],
    ids=["while reasoning", "after a usage of 0", "at one long chunk"],
)
async def test_a_cut_stream_is_estimated(start, new_upstream, chunks, tokens_out):
    model = await new_upstream()
    model.answers(Answer("".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode()))
    gateway = await start(answer_table(model, "read_pages = 0", "cost_per_million_out = 1000"))
    assert (await gateway.post("/answer", {"q": "why"})).json()["code"] == "model_error"
    prompt = sum(len(message["content"]) for message in model.seen[0].json["messages"])
    assert gateway.last.tokens == {"in": -(-prompt // 4), "out": tokens_out}
    assert gateway.last.cost == tokens_out / 1000


async def test_a_search_states_the_credits_of_its_pages_too(gateway, upstream):
    found = page(*(each["url"] for each in PAGES))
    upstream.answers(lambda seen: found if seen.path == "/search" else {"text": "t", "credits": 2})
    assert (await gateway.search(readPages=5)).json()["credits"] == gateway.last.credits == 11
