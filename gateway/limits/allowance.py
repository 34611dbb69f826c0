"""What one request has taken of its client's limits, and of its team's."""

from gateway.limits.limits import Limits
from gateway.limits.quota import Quota, Team
from gateway.limits.spending import Budget


class Allowance:
    __slots__ = ("_limits", "_quotas", "_taken", "budget", "counted")

    def __init__(self, limits: Limits, quota: Quota, team: Team | None = None) -> None:
        self._limits = limits
        self._quotas = (quota, team.quota) if team else (quota,)
        self._taken: list[tuple[Quota, int, int]] = []
        self.budget = Budget(limits.spending, team) if team else None
        self.counted = 0

    async def count(self, total: int) -> None:
        """Count it as this many requests in all, or raise a 429."""
        if (more := total - self.counted) <= 0:
            return
        if self.budget and not self.counted:
            await self.budget.admit()
        for quota in self._quotas:
            self._taken.append((quota, more, await self._limits.take(quota, more)))
        self.counted = total

    def give_back(self, *, minute_too: bool) -> None:
        self.counted = 0
        while self._taken:
            self._limits.give_back(*self._taken.pop(), minute_too=minute_too)
