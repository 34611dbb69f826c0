import pytest

from gateway.core.errors import GatewayError
from gateway.policy.query import Steering, compose

WIDE = tuple(f"site-number-{n}.example" for n in range(40))


@pytest.mark.parametrize(
    ("allow", "deny", "sent"),
    [
        (("a.org", "b.org"), ("c.org",), "(q) (site:a.org OR site:b.org) -site:c.org"),
        (("a.org",), (), "(q) (site:a.org)"),
        ((), ("c.org", "d.org"), "(q) -site:c.org -site:d.org"),
        ((), (), "q"),
    ],
)
def test_empty_groups_are_left_out(allow, deny, sent):
    assert compose("q", Steering(allow, allow, deny)) == [sent]


def test_500_characters_fit_and_501_are_refused_with_the_room():
    steering = Steering(("a.org",), ("a.org",))
    assert len(compose("x" * 485, steering)[0]) == 500
    with pytest.raises(GatewayError, match="room for 485") as error:
        compose("x" * 486, steering)
    assert (error.value.status, error.value.code) == (400, "query_too_long")


def test_an_allow_group_from_a_list_is_sent_whole_or_not_at_all():
    assert compose("q", Steering(WIDE, (), ("c.org",))) == ["(q) -site:c.org"]
    assert compose("x" * 600, Steering(WIDE[:2])) == ["x" * 600]


def test_shards_cover_a_wide_allow_set_exactly():
    shards = compose("q", Steering(WIDE, (), ("c.org",), max_shards=4))
    assert len(shards) == 3
    assert all(len(shard) <= 500 and shard.endswith(") -site:c.org") for shard in shards)
    assert [sum(f"site:{host}" in shard for shard in shards) for host in WIDE] == [1] * 40


def test_an_allow_set_that_needs_more_shards_than_allowed_is_not_split():
    assert compose("q", Steering(WIDE, max_shards=2)) == ["q"]


def test_shards_stay_within_the_words_that_google_reads_when_they_can():
    short = tuple(f"s{n}.org" for n in range(40))
    assert [len(q.split()) for q in compose("a b", Steering(short, max_shards=3))] == [31, 31, 21]
    assert len(compose("a b", Steering(short, max_shards=2))) == 2
