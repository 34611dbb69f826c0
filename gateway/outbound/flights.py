"""Joining identical calls in flight, so that one caller does the work for all."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway.core.errors import GatewayError
from gateway.outbound.caller import Caller


class Flight[T]:
    """One piece of work, and the clients that wait for it."""

    def __init__(self, key: str, client: str) -> None:
        self.key = key
        self.leader = client
        self.clients = {client}
        self.on_join: Callable[[str], None] | None = None
        """Set while the work is in a queue, which then lets it use each client's line."""
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.result: T | None = None
        self.error: GatewayError | None = None

    def join(self, client: str) -> None:
        self.clients.add(client)
        if self.on_join:
            self.on_join(client)


class Flights[T]:
    def __init__(self) -> None:
        self._flights: dict[str, Flight[T]] = {}

    def join(self, key: str, caller: Caller) -> Flight[T] | None:
        if flight := self._flights.get(key):
            flight.join(caller.memory.owner)
        return flight

    def begin(self, key: str, caller: Caller) -> Flight[T]:
        """Open a flight for others to join. It must then be given to `lead`."""
        flight = self._flights[key] = Flight(key, caller.memory.owner)
        return flight

    async def lead(self, flight: Flight[T], work: Callable[[Flight[T]], Awaitable[T]]) -> T:
        try:
            result = flight.result = await work(flight)
            return result
        except GatewayError as error:
            flight.error = error.copy()
            raise
        finally:
            del self._flights[flight.key]
            flight.ended.set_result(None)

    async def follow(self, key: str, caller: Caller, deadline: float | None) -> T | None:
        """Wait for the result of any work in flight. Raises GatewayError or TimeoutError.

        With None, the caller is to do the work: there was no flight, or its leader gave up.
        """
        while flight := self.join(key, caller):
            async with caller.waiting(deadline):
                await asyncio.shield(flight.ended)
            if (error := flight.error) is None and flight.result is not None:
                return flight.result
            # A full queue turns away one client, and may still have room for another.
            turned_away = error and error.code == "gateway_busy"
            if error and (error.shared or (turned_away and flight.leader == caller.memory.owner)):
                raise error.copy()
        return None
