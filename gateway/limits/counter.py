"""A count that many processes keep together, as a set of totals that only grow.

Each process adds to totals of its own: one for what it took, and one for what it gave back. Two
copies merge by keeping the higher of each total, so a write that is repeated, late or lost does no
harm, and a store that has forgotten learns everything again from any other copy.
"""

import time
from collections.abc import Mapping

Totals = dict[str, int]

GIVEN_BACK = "-"
"""Ends the name of a total that counts against the rest."""
NOTE = "~"
"""Starts the name of a total that is no part of the count."""


class Counter:
    def __init__(self, key: str) -> None:
        self.key = key
        self.totals: Totals = {}
        self.value = 0
        self.used_at = time.monotonic()
        self.stored: bool | None = None
        """Whether the ledger took the last sync. None before the first."""
        self.shared = False
        """Whether Redis answered the last sync."""
        self.announced: Totals = {}
        """The totals as they were when the other replicas were last told of a change."""
        self.undecided = 0
        """The part of the value that this process has taken for requests that it may yet refuse."""
        self.waiting = 0
        """The same, for requests that fit the limit and wait for another replica's share."""
        self._after: dict[int, int] = {}

    def add(self, writer: str, amount: int) -> None:
        name = writer + GIVEN_BACK if amount < 0 else writer
        self.totals[name] = self.totals.get(name, 0) + abs(amount)
        self.value += amount
        self._after.clear()

    def merge(self, totals: Mapping[str, int]) -> bool:
        """Take in another copy's totals. Return whether any was higher."""
        higher = {name: total for name, total in totals.items() if total > self.totals.get(name, 0)}
        if higher:
            self.totals |= higher
            self.value = net(self.totals)
            self._after.clear()
        return bool(higher)

    def by_second(self, replica: str = "") -> dict[int, int]:
        """Split a minute's count by the second that each total is named after."""
        counts: dict[int, int] = {}
        for name, total in self.totals.items():
            if name.startswith(replica):
                second = int(name.removesuffix(GIVEN_BACK).rpartition("@")[2])
                counts[second] = counts.get(second, 0) + _signed(name, total)
        return counts

    def after(self, second: int) -> int:
        """Sum a minute's count for the seconds after this one."""
        if second not in self._after:
            self._after[second] = sum(n for at, n in self.by_second().items() if at > second)
        return self._after[second]

    def note_confirmed(self, replica: str, totals: Totals) -> bool:
        """Note what Redis has just shown to this replica. Return whether that was news."""
        own = {name: total for name, total in totals.items() if name.startswith(replica)}
        returned = sum(total for name, total in own.items() if name.endswith(GIVEN_BACK))
        notes = {"seen": net(totals), "taken": net(own) + returned, "returned": returned}
        return self.merge({f"{NOTE}{replica}.{name}": total for name, total in notes.items()})

    def seen_by(self, replica: str) -> int:
        """Return the highest value that a replica is known to have had from Redis."""
        return self.totals.get(f"{NOTE}{replica}.seen", 0)

    def confirmed(self, replica: str) -> int:
        """Return a replica's own part of the value, as Redis last showed it to that replica."""
        taken, returned = (f"{NOTE}{replica}.{name}" for name in ("taken", "returned"))
        return self.totals.get(taken, 0) - self.totals.get(returned, 0)

    def unconfirmed(self, replica: str) -> int:
        """Return what a replica has counted since Redis last answered it."""
        own = {name: total for name, total in self.totals.items() if name.startswith(replica)}
        return net(own) - self.confirmed(replica)


def net(totals: Mapping[str, int]) -> int:
    return sum(_signed(name, total) for name, total in totals.items() if name[0] != NOTE)


def _signed(name: str, total: int) -> int:
    return -total if name[-1] == GIVEN_BACK else total
