import calendar
import time

import pytest

from gateway.config.routes import Upstream
from gateway.outbound.retry import with_retries
from gateway.providers import provider
from gateway.providers.retry_after import parse_retry_after
from gateway.upstream.failures import UpstreamError

NOW = calendar.timegm((2026, 11, 6, 8, 49, 0))


@pytest.fixture(params=["UTC0", "JST-9", "PST8PDT"])
def _any_time_zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("_any_time_zone")
@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (" 37 ", 37),
        ("0", 0),
        ("Fri, 06 Nov 2026 08:49:37 GMT", 37),
        ("Friday, 06-Nov-26 08:49:37 GMT", 37),
        ("Fri Nov  6 08:49:37 2026", 37),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Friday, 06-Nov-76 08:49:00 GMT", calendar.timegm((2076, 11, 6, 8, 49, 0)) - NOW),
        ("Friday, 06-Nov-76 08:49:01 GMT", 0),
    ],
)
def test_retry_after_is_seconds_or_an_http_date(value, seconds):
    assert parse_retry_after(value, NOW) == seconds


@pytest.mark.parametrize(
    "value",
    [
        *("", "1.5", "-1", "+1", "1, 2", "1e3", "٣", "soon"),
        *("Fri, 06 Nov 2026 08:49:37 +0100", "Fri, 06 Nov 2026 08:49:37 UTC"),
        *("Tue, 31 Nov 2026 08:49:37 GMT", "Fri, 06 Nov 2026 24:00:00 GMT"),
    ],
)
def test_anything_else_is_no_hint(value):
    assert parse_retry_after(value, NOW) is None


class Run:
    """Attempts that always fail, on a clock that moves only when told."""

    def __init__(self, hint=None, attempt_takes=0, oversleep=0):
        self.now, self.waits, self.attempts = 0, [], 0
        self.hint, self.attempt_takes, self.oversleep = hint, attempt_takes, oversleep

    async def attempt(self):
        self.attempts += 1
        self.now += self.attempt_takes
        raise UpstreamError(503, f"error {self.attempts}", "", retryable=True, hint=self.hint)

    async def sleep(self, seconds):
        self.waits.append(seconds)
        self.now += seconds + self.oversleep

    async def last_error(self, budget=30, deadline=1000):
        upstream = Upstream("u", provider("serper"), "", max_retries=3, retry_budget_seconds=budget)
        with pytest.raises(UpstreamError) as error:
            await with_retries(self.attempt, upstream, deadline, lambda: self.now, self.sleep)
        return error.value.code


async def test_waits_double_and_are_jittered_down_to_half():
    runs = [Run() for _ in range(50)]
    for run in runs:
        assert await run.last_error() == "error 4"
        assert all(top / 2 <= wait <= top for wait, top in zip(run.waits, (0.5, 1, 2), strict=True))
    assert len({run.waits[0] for run in runs}) > 1


async def test_a_longer_hint_replaces_the_wait():
    run = Run(hint=3)
    await run.last_error()
    assert run.waits == [3, 3, 3]


@pytest.mark.parametrize(
    ("run", "limits", "error", "stage"),
    [
        (Run(hint=31), {}, "error 1", "before the wait"),
        (Run(attempt_takes=16), {}, "error 2", "before the wait"),
        (Run(oversleep=40), {}, "error 1", "after the wait"),
        (Run(hint=3), {"deadline": 5}, "error 2", "before the wait"),
    ],
)
async def test_a_spent_budget_warns_and_returns_the_last_error(run, limits, error, stage, caplog):
    assert await run.last_error(**limits) == error
    assert stage in caplog.text
