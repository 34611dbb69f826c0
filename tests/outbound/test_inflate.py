import gzip
import json
import zlib
from compression import zstd

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.outbound.inflate import PIECE_BYTES, inflater_for
from tests.support.upstream import Answer, page
from tests.support.web import PROSE, html

PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}
BODIES = st.builds(
    lambda unit, times: unit * times, st.binary(max_size=40), st.sampled_from([1, 20_000])
)


def inflated(encoding, packed, size):
    inflater = inflater_for(encoding)
    pieces = [
        p for n in range(0, len(packed), size) for p in inflater.inflate(packed[n : n + size])
    ]
    assert all(len(piece) <= 2 * PIECE_BYTES for piece in pieces)
    return b"".join(pieces), inflater.finished


@pytest.mark.parametrize("encoding", PACKERS)
@given(body=BODIES, size=st.integers(1, 999), cut=st.floats(0, 1, exclude_max=True))
def test_a_stream_comes_out_whole_however_it_is_split_and_a_cut_shows(encoding, body, size, cut):
    packed = PACKERS[encoding](body)
    assert inflated(encoding, packed, size) == (body, True)
    assert not inflated(encoding, packed[: int(len(packed) * cut)], size)[1]


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
@given(bodies=st.lists(BODIES, min_size=1, max_size=3), size=st.integers(1, 999))
def test_every_member_is_read(encoding, bodies, size):
    packed = b"".join(map(PACKERS[encoding], bodies))
    assert inflated(encoding, packed, size) == (b"".join(bodies), True)


@pytest.mark.parametrize("encoding", PACKERS)
async def test_searches_and_pages_take_every_encoding(reading, web, upstream, encoding):
    gateway, pack, headers = await reading(), PACKERS[encoding], {"content-encoding": encoding}
    upstream.answers(
        Answer(pack(json.dumps(page("https://ok.example/")).encode()), headers=headers)
    )
    web["ok/a"] = Answer(pack(html().body), headers=html().headers | headers)
    assert await gateway.links() == ["https://ok.example/"]
    assert (await gateway.read("ok/a")).json()["text"] == PROSE.strip()
