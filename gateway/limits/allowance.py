"""What one request takes of its client's limits, and of its team's limit and budget."""

from datetime import UTC, datetime

from gateway.core.errors import GatewayError
from gateway.limits.limits import Limits, unavailable
from gateway.limits.quota import Quota, Team


class Allowance:
    """Its methods raise GatewayError."""

    __slots__ = ("_limits", "_quotas", "_taken", "_team", "counted")

    def __init__(self, limits: Limits, quota: Quota, team: Team | None = None) -> None:
        self._limits = limits
        self._quotas = (quota, team.quota) if team else (quota,)
        self._team = team
        self._taken: list[tuple[Quota, int, int]] = []
        self.counted = 0

    async def count(self, total: int) -> None:
        """Count the request as this many requests in all."""
        if (more := total - self.counted) <= 0:
            return
        if self._team and self._team.budget is not None and not self.counted:
            await self._limits.store.sync(spent := self._limits.spending(self._team))
            if not spent.stored:
                raise unavailable("the gateway cannot store this team's spending")
            self.check_budget()
        for quota in self._quotas:
            self._taken.append((quota, more, await self._limits.take(quota, more)))
        self.counted = total

    def give_back(self, *, minute_too: bool) -> None:
        self.counted = 0
        while self._taken:
            self._limits.give_back(*self._taken.pop(), minute_too=minute_too)

    def check_budget(self) -> None:
        """Refuse a paid call if, as far as this process knows, the team's budget is spent."""
        if not self._team or (budget := self._team.budget) is None:
            return
        limits = self._limits
        spent, now = limits.spending(self._team), limits.clock()
        if spent.value >= budget:
            today = datetime.fromtimestamp(now, UTC)
            years, month = divmod(today.month, 12)
            next_month = datetime(today.year + years, month + 1, 1, tzinfo=UTC)
            message = "this key's team has spent its budget for the UTC month"
            wait = str(int(next_month.timestamp() - now) + 1)
            raise GatewayError(429, "budget_spent", message, retry_after=wait)
        if limits.store.redis is None or spent.shared or spent.stored is None:
            return
        if (left := limits.shares.left(spent, budget, int(now))) is None:
            raise unavailable("Redis is away, and this replica does not know the team's spending")
        if left <= 0:
            message = "Redis is away, and this replica has spent its share of the team's budget"
            raise GatewayError(429, "budget_spent", message, retry_after="5")

    async def pay(self, cost: int) -> None:
        """Add to the team's spending. Under a budget, wait until that has been stored."""
        if self._team:
            self._limits.store.add(spent := self._limits.spending(self._team), cost)
            if self._team.budget is not None:
                await self._limits.store.sync(spent)
