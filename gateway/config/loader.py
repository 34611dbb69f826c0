"""Load every config file as one snapshot. Start-up, reloads and `check` all use this loader."""

import asyncio
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import httpx

from gateway.config.clients import load_anonymous, load_clients, load_teams
from gateway.config.document import Document
from gateway.config.files import Files, Unreadable, shown
from gateway.config.keys import Config
from gateway.config.lists import ListStore
from gateway.config.policies import Draft, Policies, load_policies
from gateway.config.routes import Route, Upstream, origin_of
from gateway.config.schema import NEEDS_RESTART, Address, GatewayFile
from gateway.config.sections import (
    check_redis,
    load_admin_digest,
    load_history,
    load_model,
    load_tls,
)
from gateway.config.snapshot import Model, Snapshot, Storage
from gateway.config.subscriptions import Subscription
from gateway.config.upstreams import load_upstreams, routes_by_policy
from gateway.core.endpoints import Endpoint
from gateway.core.errors import ConfigError, Fault

DEFAULT_PATH = "config/gateway.toml"


def find_config(given: str | None = None) -> Path:
    path = Path(given or os.environ.get("SERPGATE_CONFIG", "").strip() or DEFAULT_PATH)
    if not os.path.lexists(path):
        problem = "does not exist; run `serpgate init`, or set --config or SERPGATE_CONFIG"
        raise ConfigError([Fault(shown(path), "", problem)])
    return path


class Loader:
    def __init__(self, path: Path, listen: Address | None = None) -> None:
        self.path = path
        self._listen = listen
        self._lists = ListStore()

    def load(self, files: Files, previous: Snapshot | None = None) -> Snapshot:
        """Load a snapshot, or raise ConfigError. Either way, `files` then says what to watch.

        A first load downloads the lists that have no copy. A reload never waits for one: it holds
        back the policies that name them, and leaves the downloads to its caller.
        """
        try:
            return self._load_past_bad_lists(files, previous)
        except ConfigError as error:
            if not files.missing:
                raise
            faults = error.faults
        if previous is None:
            self.refresh_now(files.missing.values())
        else:
            for path in {path for path, _ in files.missing}:
                files.hold_back(next(each for each in faults if each.file == shown(path)), path)
        files.reset()
        try:
            return self._load_past_bad_lists(files, previous)
        except ConfigError as error:
            raise ConfigError(faults if previous else error.faults) from None

    def _load_past_bad_lists(self, files: Files, previous: Snapshot | None) -> Snapshot:
        """Load a snapshot. If a changed list fails a policy's test, use its last good copy."""
        try:
            return self._load(files, previous, {})
        except ConfigError as error:
            failed_tests = [fault for fault in error.faults if fault.key.startswith("tests.")]
            if not failed_tests or not (changed := self._lists.changed):
                raise
            refusal = ConfigError(error.faults)
        # A line in someone else's list must not hold up the operator's own edits.
        why = f"fails a policy's test ({'; '.join(map(str, failed_tests))})"
        for suspects in (*([path] for path in changed), changed):
            files.reset()
            with suppress(ConfigError):
                return self._load(files, previous, dict.fromkeys(suspects, why))
        raise refusal

    def _load(
        self, files: Files, previous: Snapshot | None, held_back: dict[Path, str]
    ) -> Snapshot:
        self._lists.begin(held_back)
        config = self._open(files)
        wanted = config.value.server
        started = previous.server if previous else wanted
        running = wanted.model_copy(update=started.pick(*NEEDS_RESTART))
        if wanted.redis_url:
            check_redis(config, wanted.redis_url)

        upstreams, model = load_upstreams(config), load_model(config)
        if previous:
            _check_moved_keys(config, previous, upstreams, model)
        policies = load_policies(config, self._lists)
        keys = [each.key for each in upstreams.values()]
        if model and model.key:
            keys.append(model.key.value)
        teams = load_teams(config, policies)
        clients = load_clients(config, policies, teams)
        anonymous = load_anonymous(config, policies, running, previous)
        snapshot = Snapshot(
            server=running,
            restart_needed=tuple(
                f"server.{k}" for k in NEEDS_RESTART if getattr(wanted, k) != getattr(running, k)
            ),
            state_dir=config.resolve(running.state_dir),
            cache=config.value.cache,
            reader=config.value.reader,
            answer=config.value.answer,
            model=model,
            upstreams=upstreams,
            routes_of=routes_by_policy(config, upstreams, policies.by_name.values()),
            own_keys=tuple(filter(None, keys)),
            policies=policies,
            clients=clients,
            by_name={each.name: each for each in (*clients.values(), anonymous) if each},
            teams=teams,
            history=load_history(config, running.state_dir),
            anonymous=anonymous,
            forwards_keys=any(upstream.forwards_key for upstream in upstreams.values()),
            serper_only=all(u.provider.name == "serper" for u in upstreams.values()),
            admin_digest=load_admin_digest(config, running),
            tls=load_tls(config, running),
            version=files.version,
        )
        if files.faults:
            raise ConfigError(files.faults)
        self._lists.commit()
        return snapshot

    def load_rules(self) -> tuple[Policies, dict[str, dict[Endpoint, Route]], list[Fault]]:
        """Load the policies and routes without any key, for commands that send nothing.

        A policy that cannot be loaded is left out, and one that fails its tests is not.
        """
        policies = load_policies(config := self._open(files := Files()), self._lists)
        if files.missing:
            self.refresh_now(files.missing.values())
            policies = load_policies(config := self._open(files := Files()), self._lists)
        routes = routes_by_policy(
            config, load_upstreams(config, with_keys=False), policies.by_name.values()
        )
        if config.faulty:
            raise ConfigError(files.faults)
        return policies, routes, files.faults

    def load_history(self) -> Storage | None:
        """Load only the history's settings, which needs no other key. Raises ConfigError."""
        config = self._open(files := Files())
        storage = load_history(config, config.value.server.state_dir)
        if faults := [each for each in files.faults if each.key.startswith(("history", "server"))]:
            raise ConfigError(faults)
        return storage

    def load_draft(self, name: str, source: Path | bytes) -> Policies:
        """Load the policies, with this file or text in place of `name`. Raises ConfigError."""
        config = self._open(files := Files())
        if isinstance(source, Path):
            draft = Draft(name, source, confined=False)
        else:
            draft = Draft(name, config.resolve(config.value.policy_dir) / "(draft)", confined=True)
            files.texts[draft.path] = source
        policies = load_policies(config, self._lists, draft)
        if name not in policies.by_name or any(f.file == shown(draft.path) for f in files.faults):
            raise ConfigError(files.faults)
        return policies

    def refresh_now(self, subscriptions: Iterable[Subscription], *, accept: bool = False) -> None:
        """Refresh these lists, for a caller that cannot await. Raises ConfigError."""
        from gateway.outbound.transport import Transport

        async def refresh_all() -> None:
            async with Transport() as transport:
                unique = {each.url: each for each in subscriptions}.values()
                await asyncio.gather(
                    *(self.refresh(each, transport, accept=accept) for each in unique)
                )

        # An event loop may be running in this thread. A daemon does not delay Ctrl-C.
        done: Future[None] = Future()

        def run() -> None:
            try:
                done.set_result(asyncio.run(refresh_all()))
            except Exception as error:
                done.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            done.result()
        except OSError as error:
            problem = f"cannot hold the downloaded lists: {error.strerror}"
            raise ConfigError([Fault(shown(self.path), "server.state_dir", problem)]) from None

    async def refresh(
        self,
        subscription: Subscription,
        transport: httpx.AsyncBaseTransport,
        *,
        accept: bool = False,
    ) -> None:
        """Fetch a list, and put it in place unless it would break a policy. Raises OSError."""

        def faults(drafts: dict[Path, Path]) -> list[Fault]:
            load_policies(self._open(files := Files()), ListStore(drafts))
            return files.faults

        def try_out(draft: Path) -> None:
            # A policy that is broken already says nothing about the list.
            if found := faults({subscription.path: draft}):
                known = faults({draft: draft})
                if new := [str(fault) for fault in found if fault not in known]:
                    raise Unreadable(f"would break a policy ({'; '.join(new)})")

        await subscription.update(transport, try_out, accept=accept)

    def _open(self, files: Files) -> Config:
        config = Document(files, self.path, GatewayFile)
        if not config.raw and not config.faulty:
            config.fault("", "is empty; `serpgate init` writes one to start from")
        if config.has_fault(""):
            raise ConfigError(files.faults)
        if self._listen:
            server = config.value.server.model_copy(update={"listen": self._listen})
            config.value = config.value.model_copy(update={"server": server})
        return config


def _check_moved_keys(
    config: Config, previous: Snapshot, upstreams: dict[str, Upstream], model: Model | None
) -> None:
    """Refuse a reload that moves an endpoint to another origin and keeps its key's source.

    Two files never change at one instant, so the old key could be sent to the new origin.
    """

    def check(key: str, before: str | None, after: str | None, fix: str = "") -> None:
        if before and after and origin_of(before) != origin_of(after):
            problem = "moves to another origin while the key comes from the same variable or file"
            config.fault(key, f"{problem}; name a new key source{fix} in the same edit")

    for name, new in upstreams.items():
        old = previous.upstreams.get(name)
        if old and new.key_source is not None and new.key_source == old.key_source:
            for key in ("base_url", "scrape_base_url"):
                urls = getattr(old, key), getattr(new, key)
                check(f"upstreams.{name}.{key}", *urls, ", or rename the upstream,")
    was = previous.model
    if was and model and was.key and model.key and was.key.source == model.key.source:
        check("answer.base_url", was.base_url, model.base_url)
