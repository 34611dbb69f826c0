"""Loading every file as one snapshot. Start-up, reloads and `check` all come through here."""

import asyncio
import os
import ssl
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import httpx

from gateway.config.answer import Model, load_model
from gateway.config.clients import load_anonymous, load_clients, load_teams
from gateway.config.document import Document
from gateway.config.files import Files, Unreadable, shown
from gateway.config.history import Storage, load_history
from gateway.config.keys import Config, read_digest
from gateway.config.lists import ListStore
from gateway.config.policies import Draft, Policies, load_policies
from gateway.config.routes import Route, Upstream, origin_of
from gateway.config.schema import NEEDS_RESTART, Address, GatewayFile, ServerTable, any_public
from gateway.config.snapshot import Snapshot
from gateway.config.subscriptions import Subscription
from gateway.config.upstreams import load_upstreams, require_extra, routes_by_policy
from gateway.core.endpoints import Endpoint
from gateway.core.errors import ConfigError, Fault
from gateway.core.redis_client import check_url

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
        files.restart()
        try:
            return self._load_past_bad_lists(files, previous)
        except ConfigError as error:
            raise ConfigError(faults if previous else error.faults) from None

    def _load_past_bad_lists(self, files: Files, previous: Snapshot | None) -> Snapshot:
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
            files.restart()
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
        running = wanted.model_copy(update={key: getattr(started, key) for key in NEEDS_RESTART})
        if wanted.redis_url:
            _check_redis(config, wanted.redis_url)

        upstreams, model = load_upstreams(config), load_model(config)
        if previous:
            _check_pairing(config, previous, upstreams)
            _check_model_pairing(config, previous.model, model)
        policies = load_policies(config, self._lists)
        keys = [each.key for each in upstreams.values()] + [
            model.key.value if model and model.key else None
        ]
        teams = load_teams(config, policies)
        clients = load_clients(config, policies, teams)
        anonymous = load_anonymous(config, policies, running, previous)
        snapshot = Snapshot(
            server=running,
            restart_needed=tuple(
                f"server.{k}" for k in NEEDS_RESTART if getattr(wanted, k) != getattr(running, k)
            ),
            state_dir=config.beside(running.state_dir),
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
            admin_digest=_admin_digest(config, running),
            tls=_tls(config, running),
            version=files.version,
        )
        if files.faults:
            raise ConfigError(files.faults)
        self._lists.commit()
        return snapshot

    def load_rules(self) -> tuple[Policies, dict[str, dict[Endpoint, Route]], list[Fault]]:
        """Policies and routes without their keys, for questions that send nothing.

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
        """Without any other key. Raises ConfigError."""
        config = self._open(files := Files())
        storage = load_history(config, config.value.server.state_dir)
        if faults := [each for each in files.faults if each.key.startswith(("history", "server"))]:
            raise ConfigError(faults)
        return storage

    def load_draft(self, name: str, source: Path | bytes) -> Policies:
        """The policies, with this file or text as the one of this name. Raises ConfigError."""
        config = self._open(files := Files())
        if isinstance(source, Path):
            draft = Draft(name, source, confined=False)
        else:
            draft = Draft(name, config.beside(config.value.policy_dir) / "(draft)", confined=True)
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


def _check_pairing(config: Config, previous: Snapshot, upstreams: dict[str, Upstream]) -> None:
    """Two files never change at one instant, so a key must not follow an endpoint's move."""
    for name, new in upstreams.items():
        old = previous.upstreams.get(name)
        if old is None or new.key_source is None or new.key_source != old.key_source:
            continue
        for key in ("base_url", "scrape_base_url"):
            urls, fix = (getattr(old, key), getattr(new, key)), ", or rename the upstream,"
            _check_move(config, f"upstreams.{name}.{key}", *urls, fix)


def _check_model_pairing(config: Config, old: Model | None, new: Model | None) -> None:
    if old and new and old.key and new.key and old.key.source == new.key.source:
        _check_move(config, "answer.base_url", old.base_url, new.base_url, "")


def _check_move(config: Config, key: str, before: str | None, after: str | None, fix: str) -> None:
    if before and after and origin_of(before) != origin_of(after):
        config.fault(
            key,
            "moves to another origin while the key comes from the same variable or "
            f"file; name a new key source{fix} in the same edit",
        )


def _check_redis(config: Config, url: str) -> None:
    require_extra(config, "server.redis_url", "redis")
    if not config.has_fault("server.redis_url"):
        try:
            check_url(url)
        except ValueError, TypeError:
            config.fault("server.redis_url", "must be like redis://host:6379/0")


def _admin_digest(config: Config, running: ServerTable) -> bytes | None:
    sources = {
        key: getattr(running, key)
        for key in ("admin_key_env", "admin_key_file", "admin_key_sha256")
    }
    if any(sources.values()):
        return read_digest(config, "server", sources)
    if any_public(running.admin_listen, config.value.server.admin_listen):
        problem = f"is open beyond this machine, so it needs a key; set {' or '.join(sources)}"
        config.fault("server.admin_listen", problem)
    return None


def _tls(config: Config, running: ServerTable) -> ssl.SSLContext | None:
    if not (running.tls_listen or config.value.server.tls_listen):
        return None
    paths = []
    for key in ("tls_cert_file", "tls_key_file"):
        if (name := getattr(running, key)) is None:
            config.fault(f"server.{key}", "is needed for tls_listen; `serpgate cert` writes one")
            continue
        try:
            if config.files.with_secrets:
                config.files.text(config.beside(name), secret=True)
                paths.append(config.beside(name))
        except Unreadable as error:
            config.fault(f"server.{key}", f"the file that it names {error}")
    if len(paths) < 2:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would prompt for one.
        context.load_cert_chain(paths[0], paths[1], password="")
    except OSError:
        problem = "must be a PEM certificate whose unencrypted key is in tls_key_file"
        config.fault("server.tls_cert_file", problem)
    return context
