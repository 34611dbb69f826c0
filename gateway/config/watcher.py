"""Notice when files have changed, and have finished changing."""

import asyncio
import logging
from contextlib import aclosing, suppress
from pathlib import Path

import watchfiles

from gateway.config import files
from gateway.config.files import Stamps, stamp

log = logging.getLogger(__name__)

POLL_SECONDS = 0.4
_SETTLE_ROUNDS = 4


class Watcher:
    """Compares files' stamps. Events only make it look sooner, so mounts without them work."""

    def __init__(self, seen: Stamps) -> None:
        self.seen = seen
        self._nudge = asyncio.Event()
        self._forced = False

    def force(self) -> None:
        self._forced = True
        self._nudge.set()

    async def _look(self) -> Stamps:
        return await asyncio.to_thread(lambda: {path: stamp(path) for path in list(self.seen)})

    async def changed(self, *, or_soon: bool = False) -> Stamps:
        """Wait until the files differ from `seen`, and return those that have then been still.

        An edit of several files gets a moment to finish, but one that never does holds up no other.
        """
        while (now := await self._look()) == self.seen and not self._forced:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._nudge.wait()
            self._nudge.clear()
            self._forced |= or_soon
        self._forced = False
        for _ in range(_SETTLE_ROUNDS):
            await asyncio.sleep(files.SETTLE_SECONDS)
            before, now = now, await self._look()
            if now == before:
                break
        self.seen = now
        return {path: state for path, state in now.items() if before.get(path) == state}

    async def listen(self) -> None:
        # Cancelling does not reach watchfiles' thread, so it is told to stop instead.
        stop = asyncio.Event()
        listening = asyncio.create_task(self._listen(stop))
        try:
            await asyncio.shield(listening)
        finally:
            stop.set()
            await listening

    async def _listen(self, stop: asyncio.Event) -> None:
        """Watch folders, unfiltered: a watch on a file ends when the file is replaced."""
        try:
            while not stop.is_set():
                folders = await asyncio.to_thread(self._folders)
                events = watchfiles.awatch(
                    *folders, watch_filter=None, recursive=False, debounce=100, stop_event=stop
                )
                async with aclosing(events):
                    async for _ in events:
                        self._nudge.set()
                        if await asyncio.to_thread(self._folders) != folders:
                            break
        except* OSError, RuntimeError:
            log.info("file events are not available, so changes are found by polling")

    def _folders(self) -> set[Path]:
        return {folder for folder in {path.parent for path in list(self.seen)} if folder.is_dir()}
