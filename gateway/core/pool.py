"""Limits that all requests share: how many are in flight, and how much memory they hold."""

from gateway.core.errors import NoMemory

SHARE = 0.75
"""The most that an owner may take of what the others leave."""
LARGE_BYTES = 1_000_000


class Pool:
    """A limited amount, with what each owner has taken of it."""

    def __init__(self) -> None:
        self.limit = 0
        self.used = 0
        self._owners: dict[str | None, int] = {}

    def take(self, owner: str | None, amount: int, *, leave_room: bool) -> bool:
        own = self._owners.get(owner, 0)
        room = self.limit - self.used + own
        if own + amount > (room * SHARE if leave_room and room > 1 else room):
            return False
        self._owners[owner] = own + amount
        self.used += amount
        return True

    def give_back(self, owner: str | None, amount: int) -> None:
        self.used -= amount
        if own := self._owners.pop(owner, 0) - amount:
            self._owners[owner] = own


class Memory:
    """What one request holds of the memory pool. Leaving the `with` gives all of it back."""

    __slots__ = ("_leave_room", "_owner", "_pool", "bytes")

    def __init__(self, pool: Pool, owner: str | None, *, leave_room: bool) -> None:
        self._pool: Pool | None = pool
        self._owner = owner
        self._leave_room = leave_room
        self.bytes = 0

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_back(self.bytes)
        self._pool = None

    def take(self, size: int) -> None:
        """Raises NoMemory."""
        # Large requests always leave room, so that ordinary searches go on beside them.
        leave_room = self._leave_room or self.bytes + size > LARGE_BYTES
        if not (self._pool and self._pool.take(self._owner, size, leave_room=leave_room)):
            raise NoMemory
        self.bytes += size

    def give_back(self, size: int) -> None:
        if self._pool:
            self._pool.give_back(self._owner, size)
            self.bytes -= size

    def borrow(self) -> Loan:
        return Loan(self)


class Loan:
    """A part of a request's memory that is given back on leaving the `with`."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.bytes = 0

    def __enter__(self) -> Loan:
        return self

    def __exit__(self, *_: object) -> None:
        self._memory.give_back(self.bytes)
        self.bytes = 0

    def take(self, size: int) -> None:
        self._memory.take(size)
        self.bytes += size
