"""Hold the snapshot in force, and swap in a fully loaded new one when the files change."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import replace

import httpx

from gateway.config.clients import unrevoked_clients
from gateway.config.files import Files, Stamps, shown
from gateway.config.loader import Loader
from gateway.config.snapshot import Snapshot
from gateway.config.subscriptions import Subscription
from gateway.config.watcher import Watcher
from gateway.core.errors import ConfigError, Fault

log = logging.getLogger(__name__)

REFRESH_CHECK_SECONDS = 60


class LiveConfig:
    def __init__(self, loader: Loader) -> None:
        """Load the first snapshot, or raise ConfigError."""
        files = Files()
        self._loader, self.path = loader, loader.path
        self._good = self.snapshot = loader.load(files)
        self._texts = files.texts
        self._watcher = Watcher(files.stamps)
        self._revocations = Watcher(self._key_stamps(files))
        self._forced = False
        self._missing: dict[str, Subscription] = {}
        """The lists that an edit names, and that have no copy yet."""
        self._reloaded = asyncio.Event()
        self.faults: tuple[Fault, ...] = ()
        """Why the files on disk are not all in force."""
        self.reloads: Counter[str] = Counter()
        self._report(tuple(files.held), "held back")

    def reload(self) -> None:
        """Reload because the operator asked. This also accepts a list that has shrunk."""
        self._forced = True
        self._watcher.force()

    async def run(
        self, transport: httpx.AsyncBaseTransport, on_swap: Callable[[Snapshot], None]
    ) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watcher.listen())
            group.create_task(self._reload_on_change(on_swap))
            group.create_task(self._revoke_on_change())
            group.create_task(self._refresh_lists(transport))

    async def _refresh_lists(self, transport: httpx.AsyncBaseTransport) -> None:
        """Download each list that is due. A new copy is a changed file like any other."""
        downloads: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                self._reloaded.clear()
                wanted = self._good.policies.subscriptions | self._missing
                for url, download in list(downloads.items()):
                    if download.done() or url not in wanted:
                        downloads.pop(url).cancel()
                for url in wanted.keys() - downloads.keys():
                    downloads[url] = group.create_task(self._refresh(wanted[url], transport))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._reloaded.wait(), REFRESH_CHECK_SECONDS)

    async def _refresh(
        self, subscription: Subscription, transport: httpx.AsyncBaseTransport
    ) -> None:
        try:
            if await asyncio.to_thread(subscription.is_due):
                await self._loader.refresh(subscription, transport)
        except (OSError, ConfigError) as error:
            log.error("%s cannot be refreshed: %s", subscription.name, error)

    async def _reload_on_change(self, on_swap: Callable[[Snapshot], None]) -> None:
        files = Files()
        while True:
            still = await self._watcher.changed(or_soon=files.unsettled)
            files, self._forced = Files(still, self._texts, self._forced), False
            result = await asyncio.to_thread(self._load, files)
            self._watcher.seen = files.stamps
            self._missing = {url: each for (_, url), each in files.missing.items()}
            self._reloaded.set()
            if isinstance(result, Snapshot):
                self._swap(result, files)
                on_swap(result)
            else:
                self.reloads["refused"] += 1
                self._report(result, f"reload refused, keeping config {self._good.version}")

    def _load(self, files: Files) -> Snapshot | tuple[Fault, ...]:
        try:
            return self._loader.load(files, self._good)
        except ConfigError as error:
            return error.faults
        except Exception:
            log.exception("loading the config failed")
            return (Fault(shown(self._loader.path), "", "could not be loaded; see the log"),)

    def _swap(self, snapshot: Snapshot, files: Files) -> None:
        # A file that has not settled is tried again and again, and that is not news.
        if snapshot.version != self._good.version or not files.unsettled:
            log.info("config %s is live", snapshot.version)
            for key in snapshot.restart_needed:
                log.warning("%s has changed, and needs a restart to take effect", key)
        revoked = self._good.clients.keys() - self.snapshot.clients.keys()
        self._good = self.snapshot = snapshot
        if revoked and not files.kept.isdisjoint(self._key_stamps(files)):
            standing = {key: c for key, c in snapshot.clients.items() if key not in revoked}
            self.snapshot = replace(snapshot, clients=standing)
        self._texts = files.texts
        self.reloads["applied"] += 1
        self._revocations.seen = self._key_stamps(files)
        self._report(tuple(files.held), "held back")

    def _key_stamps(self, files: Files) -> Stamps:
        """Return the stamps of the files in which an edit can revoke a client's key."""
        config, tables = self._loader.path, (client.table for client in self._good.clients.values())
        key_files = (config.parent / t.key_file for t in tables if t and t.key_file)
        return {path: files.stamps[path] for path in (config, *key_files)}

    def _report(self, faults: tuple[Fault, ...], outcome: str) -> None:
        if faults != self.faults:
            for fault in faults:
                log.error("%s: %s", outcome, fault)
        self.faults = faults

    async def _revoke_on_change(self) -> None:
        """Revoke keys apart from reloads, so that no broken file or long list delays it."""
        files = Files()
        while True:
            still = await self._revocations.changed(or_soon=files.unsettled)
            good, files = self._good, Files(still, self._texts)
            if not good.clients:
                continue
            clients = await asyncio.to_thread(
                unrevoked_clients, self._loader.path, files, good, self.snapshot
            )
            if self._good is not good:
                self._revocations.force()
                continue
            if files.kept:
                # Last good content says nothing new, and must not let a revoked key back in.
                clients = {key: clients[key] for key in clients.keys() & self.snapshot.clients}
            for digest in self.snapshot.clients.keys() - clients.keys():
                log.info("the key of client %s is revoked", good.clients[digest].name)
            self.snapshot = replace(good, clients=clients)
