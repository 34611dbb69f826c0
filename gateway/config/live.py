"""The snapshot in force, and replacing it: load whole, then swap."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from gateway.config.clients import unrevoked
from gateway.config.files import Files, Stamps, shown
from gateway.config.loader import Loader
from gateway.config.snapshot import Snapshot
from gateway.config.watcher import Watcher
from gateway.errors import ConfigError, Fault

log = logging.getLogger(__name__)


class LiveConfig:
    def __init__(self, loader: Loader) -> None:
        """Raises ConfigError."""
        files = Files()
        self._loader = loader
        self._good = self.snapshot = loader.load(files)
        self._watcher = Watcher(files.stamps)
        self._revocations = Watcher(self._key_stamps(files))
        self.faults: tuple[Fault, ...] = ()
        """Why the files on disk are not the snapshot in force."""
        self.reloads: Counter[str] = Counter()

    def reload(self) -> None:
        self._watcher.force()

    async def run(self, on_swap: Callable[[Snapshot], None]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watcher.listen())
            group.create_task(self._reload_on_change(on_swap))
            group.create_task(self._revoke_on_change())

    async def _reload_on_change(self, on_swap: Callable[[Snapshot], None]) -> None:
        while True:
            await self._watcher.changed()
            files = Files()
            result = await asyncio.to_thread(self._load, files)
            if not await self._watcher.held_still(files.stamps):
                continue
            if isinstance(result, Snapshot):
                self._swap(result, files)
                on_swap(result)
            else:
                self._keep_last_good(result)

    def _load(self, files: Files) -> Snapshot | tuple[Fault, ...]:
        try:
            return self._loader.load(files, self._good)
        except ConfigError as error:
            return error.faults
        except Exception:
            log.exception("loading the config failed")
            return (Fault(shown(self._loader.path), "", "could not be loaded; see the log"),)

    def _swap(self, snapshot: Snapshot, files: Files) -> None:
        self._good = self.snapshot = snapshot
        self.faults = ()
        self.reloads["applied"] += 1
        self._revocations.seen = self._key_stamps(files)
        log.info("config %s is live", snapshot.version)
        for key in snapshot.restart_needed:
            log.warning("%s has changed, and needs a restart to take effect", key)

    def _key_stamps(self, files: Files) -> Stamps:
        """Of the files that the good snapshot was read from, those that can revoke a key."""
        config, tables = self._loader.path, (client.table for client in self._good.clients.values())
        key_files = (config.parent / t.key_file for t in tables if t and t.key_file)
        return {path: files.stamps[path] for path in (config, *key_files)}

    def _keep_last_good(self, faults: tuple[Fault, ...]) -> None:
        self.faults = faults
        self.reloads["refused"] += 1
        for fault in faults:
            log.error("reload refused, keeping config %s: %s", self._good.version, fault)

    async def _revoke_on_change(self) -> None:
        """Apart from reloads, so that neither a broken file nor a long list delays a lock-out."""
        while True:
            await self._revocations.changed()
            good, files = self._good, Files()
            if not good.clients:
                continue
            clients = await asyncio.to_thread(
                unrevoked, self._loader.path, files, good, self.snapshot
            )
            if not await self._revocations.held_still(files.stamps) or self._good is not good:
                self._revocations.force()
            else:
                for digest in self.snapshot.clients.keys() - clients.keys():
                    log.info("the key of client %s is revoked", good.clients[digest].name)
                self.snapshot = replace(good, clients=clients)
