import json
import tracemalloc

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.documents import REPLY, Shape, TooComplex, weigh
from tests.support.gateway import upstream_table

OK = "https://ok.example/a"
DEEP = "[" * 1000 + "]" * 1000
text = st.text('[]{},"\\a', max_size=6)
documents = st.recursive(
    st.none() | text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(text, inner, max_size=4),
)


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@settings(max_examples=500)
@given(documents, st.integers(1, 4))
def test_depth_is_measured_whatever_the_strings_hold(value, most):
    try:
        weigh(json.dumps(value).encode(), Shape(10_000, most))
    except TooComplex:
        assert depth_of(value) > most
    else:
        assert depth_of(value) <= most


@pytest.mark.parametrize(
    "value",
    [
        [{}] * 50_000,
        [[[[]]]] * 20_000,
        [{"a": {"b": {}}}] * 20_000,
        "😀" + "x" * 10**6,
        "x" * 10**6,
    ],
    ids=["objects", "lists", "chains", "wide", "narrow"],
)
def test_the_weight_covers_what_parsing_keeps(value):
    document = json.dumps(value).encode()
    tracemalloc.start()
    parsed = orjson.loads(document)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert parsed == value
    assert kept + len(document) < weigh(document, REPLY)


@pytest.mark.parametrize("field", ["num", "autocorrect"])
async def test_deep_nesting_in_a_request_is_a_400(gateway, field):
    response = await gateway.http.post("/search", content=f'{{"q": "a", "{field}": {DEEP}}}')
    assert (response.status_code, "32 deep" in response.text) == (400, True)


async def test_deep_nesting_in_a_fused_row_is_a_502(start, upstream):
    tables = "".join(upstream_table(name, upstream.url) for name in "ab")
    gateway = await start('[routes]\ndefault = { fuse = ["a", "b"] }', upstreams=tables)
    upstream.answers(f'{{"organic": [{DEEP}]}}'.encode())
    response = await gateway.search()
    assert (response.status_code, "128 deep" in response.text) == (502, True)
