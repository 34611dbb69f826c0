"""Fair shares of what all clients draw on: slots, memory, workers and connections."""

from gateway.core.errors import NoMemory

SHARE = 0.75
"""The most that one owner may take of what the others leave."""
LARGE_BYTES = 1_000_000


class Pool:
    """A limited amount, with what each owner has taken of it."""

    def __init__(self, limit: float = 0) -> None:
        self.limit = limit
        self.used = 0
        self._owners: dict[str, int] = {}

    def take(self, owner: str, amount: int, *, leave_room: bool) -> bool:
        """Take an amount if there is room. With `leave_room`, the owner is held to its share."""
        own = self._owners.get(owner, 0)
        room = self.limit - self.used + own
        if own + amount > (room * SHARE if leave_room and room > 1 else room):
            return False
        self._owners[owner] = own + amount
        self.used += amount
        return True

    def give_back(self, owner: str, amount: int) -> None:
        self.used -= amount
        if own := self._owners.pop(owner, 0) - amount:
            self._owners[owner] = own


class Memory:
    """What one request holds of the memory pool. Leaving the `with` gives all of it back."""

    __slots__ = ("_pool", "bytes", "leave_room", "owner")

    def __init__(self, pool: Pool, owner: str = "", *, leave_room: bool = True) -> None:
        self._pool: Pool | None = pool
        self.owner = owner
        self.leave_room = leave_room
        self.bytes = 0

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_back(self.bytes)
        self._pool = None

    def take(self, size: int) -> None:
        """Raises NoMemory."""
        # Large requests always leave room, so that ordinary searches go on beside them.
        leave_room = self.leave_room or self.bytes + size > LARGE_BYTES
        if not (self._pool and self._pool.take(self.owner, size, leave_room=leave_room)):
            raise NoMemory
        self.bytes += size

    def give_back(self, size: int) -> None:
        if self._pool:
            self._pool.give_back(self.owner, size)
            self.bytes -= size
