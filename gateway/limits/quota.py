"""One client's limits, and this process's count against them."""

from collections import deque
from dataclasses import dataclass, field

from gateway.core.errors import GatewayError

DAY = 86_400
MINUTE = 60
TEAM = "team:"


@dataclass(frozen=True, slots=True)
class Quota:
    client: str
    per_minute: int | None = None
    per_day: int | None = None


@dataclass(frozen=True, slots=True)
class Team:
    name: str
    quota: Quota
    """Counted under `TEAM` and its name, which no client's name can be."""
    budget: int | None
    """For a UTC month."""


def over_minute(quota: Quota, seconds: int) -> GatewayError:
    message = f"this key's limit of {quota.per_minute} requests per minute leaves no room"
    return GatewayError(429, "rate_limited", message, retry_after=str(max(seconds, 1)))


def over_day(quota: Quota, now: int) -> GatewayError:
    whose = "team" if quota.client.startswith(TEAM) else "key"
    message = f"this {whose}'s limit of {quota.per_day} requests per UTC day leaves no room"
    return GatewayError(429, "daily_limit", message, retry_after=str(DAY - now % DAY))


def unavailable(why: str) -> GatewayError:
    return GatewayError(503, "limits_unavailable", why, retry_after="5")


@dataclass(slots=True)
class Window:
    """Requests in the last minute, by the second."""

    seconds: deque[list[int]] = field(default_factory=deque)
    total: int = 0

    def count(self, now: int) -> int:
        # A second in the future is from a clock that has since been corrected.
        while self.seconds and self.seconds[-1][0] > now + MINUTE:
            self.total -= self.seconds.pop()[1]
        while self.seconds and self.seconds[0][0] <= now - MINUTE:
            self.total -= self.seconds.popleft()[1]
        return self.total

    def wait(self, now: int, count: int, limit: int) -> int:
        """Seconds until `count` more would fit."""
        excess = self.count(now) + count - limit
        if excess <= 0:
            return 0
        for second, used in self.seconds:
            excess -= used
            if excess <= 0:
                return second + MINUTE - now
        return MINUTE

    def add(self, now: int, count: int) -> None:
        self.count(now)
        if not self.seconds or self.seconds[-1][0] < now:
            self.seconds.append([now, 0])
        self.seconds[-1][1] += count
        self.total += count

    def remove(self, second: int, count: int) -> None:
        for entry in reversed(self.seconds):
            if entry[0] == second:
                entry[1] -= count
                self.total -= count
                return


@dataclass(slots=True)
class Stretch:
    """One client's requests here, from one connection to Redis to the next."""

    counted: int = 0
    """Those that Redis is known to have."""
    served: int = 0
    reported: bool = False

    def serve(self, count: int) -> None:
        self.served += count
        self.reported = False


@dataclass(slots=True)
class Tally:
    """One client's day."""

    client: str
    day: int
    used: int = 0
    """On every replica, as far as this one knows."""
    loaded: bool = False
    """Whether `used` includes what the ledger holds."""
    spare: int = 0
    """Reserved in the ledger and not yet used. Below zero, used and not yet written down."""
    shared: int = 0
    version: int = 0
    """Redis's count, and its version, when last heard of."""
    stretches: dict[int, Stretch] = field(default_factory=dict)
    withheld: int | None = None
    """During an outage, what is set aside for the other replicas."""

    @property
    def uncounted(self) -> int:
        return sum([stretch.served - stretch.counted for stretch in self.stretches.values()])

    def learn(self, version: int, shared: int) -> None:
        if version >= self.version:
            self.version, self.shared = version, shared
        used = self.shared + self.uncounted
        self.spare = self.spare - (used - self.used) if self.loaded else 0
        self.used = used
