"""What one request has taken of its client's limits."""

from gateway.state.limits import Limits
from gateway.state.quota import Quota


class Allowance:
    __slots__ = ("_limits", "_quota", "_taken")

    def __init__(self, limits: Limits, quota: Quota) -> None:
        self._limits = limits
        self._quota = quota
        self._taken: list[tuple[int, int]] = []

    async def count(self, total: int) -> None:
        """Count it as this many requests in all, or raise a 429."""
        for count, _ in self._taken:
            total -= count
        if total > 0:
            self._taken.append((total, await self._limits.take(self._quota, total)))

    def give_back(self, *, minute_too: bool) -> None:
        while self._taken:
            self._limits.give_back(self._quota, *self._taken.pop(), minute_too=minute_too)
