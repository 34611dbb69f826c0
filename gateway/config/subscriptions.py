"""A list at a URL. Its last good copy is a file in `state_dir`, and loads like any other list."""

import asyncio
import hashlib
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from copy import replace
from pathlib import Path

import httpx
import msgspec
from msgspec import Struct

from gateway.config.download import Download, download
from gateway.config.files import Files, Unreadable
from gateway.config.lists import ListStore, Side
from gateway.core.values import Confidential
from gateway.policy.lists.found import RuleList
from gateway.policy.rules import RuleSet

RETRY_HOURS = 0.25
FIRST_RETRY_SECONDS = 10
_ANY_SITES = [f"any-site-at-all.{suffix}" for suffix in ("com", "org", "net")]
_ACCEPT = "; if that is right, run `serpgate lists --accept`"


def without_secrets(url: str) -> str:
    """Remove a URL's password and query, which may be secret."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


class ListStatus(Struct, frozen=True):
    checked: float = 0
    problem: str = ""
    """Why the latest copy is not in force. The other fields describe the one that is."""
    rules: int = 0
    covers_any_site: bool = False
    conditions: dict[str, str] = {}


class Subscription(Confidential, Struct):
    url: str
    folder: Path
    hours: float
    side: Side
    """How a policy uses the list, which a new copy must allow."""

    @property
    def name(self) -> str:
        return without_secrets(self.url)

    @property
    def path(self) -> Path:
        return self.folder / f"{hashlib.sha256(self.url.encode()).hexdigest()[:16]}.list"

    @property
    def status_path(self) -> Path:
        return self.path.with_suffix(".json")

    def status(self) -> ListStatus:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self.status_path.read_bytes(), type=ListStatus)
        return ListStatus()

    def is_due(self) -> bool:
        status = self.status()
        if not self.path.exists():
            seconds: float = FIRST_RETRY_SECONDS * bool(status.problem)
        else:
            seconds = 3600 * (min(self.hours, RETRY_HOURS) if status.problem else self.hours)
        return not 0 <= time.time() - status.checked < seconds

    async def update(
        self,
        transport: httpx.AsyncBaseTransport,
        try_out: Callable[[Path], object],
        *,
        accept: bool = False,
    ) -> None:
        """Fetch the list, and put it in place if it passes. Raises OSError.

        `try_out` raises Unreadable for a copy that must not replace the one in force.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        status = self.status() if self.path.exists() else ListStatus()
        # Replicas may share the folder, so each writes a file of its own and renames it.
        draft = self.path.with_suffix(f".{secrets.token_hex(4)}")
        try:
            try:
                if found := await download(transport, self.url, status.conditions, draft):
                    new = await asyncio.to_thread(self._measure, draft, found.conditions)
                    if not accept:
                        _check_change(status, new, found)
                    if self.path.exists():
                        await asyncio.to_thread(try_out, draft)
                    draft.replace(self.path)
                    status = new
                problem = ""
            except Unreadable as error:
                problem = str(error)
            draft.write_bytes(
                msgspec.json.encode(replace(status, problem=problem, checked=time.time()))
            )
            draft.replace(self.status_path)
        finally:
            draft.unlink(missing_ok=True)

    def _rules(self, parsed: RuleList) -> RuleSet:
        if not parsed:
            raise Unreadable("holds no rule")
        return self.side(parsed)

    def _measure(self, draft: Path, conditions: dict[str, str]) -> ListStatus:
        parsed, _ = ListStore({draft: draft}).get(Files(), draft, self.name, self._rules)
        covers = any(parsed.rules.match(site, (), refusing=True) for site in _ANY_SITES)
        return ListStatus(rules=len(parsed), covers_any_site=covers, conditions=conditions)


def _check_change(old: ListStatus, new: ListStatus, found: Download) -> None:
    shrank = f"went from {old.rules:,} rules to {new.rules:,}"
    if new.rules * 2 <= old.rules:
        raise Unreadable(shrank + _ACCEPT)
    if old.rules and new.covers_any_site and not old.covers_any_site:
        raise Unreadable(f"now covers the whole of .com, .org or .net{_ACCEPT}")
    if not found.surely_whole and (new.rules < old.rules or not found.ends_a_line):
        sign = shrank if new.rules < old.rules else "stops in the middle of a line"
        raise Unreadable(f"may have broken off, since it came with no length and {sign}{_ACCEPT}")
