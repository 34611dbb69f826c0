"""A list at a URL. Its last good copy is a file in `state_dir`, and loads like any other list."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from pydantic import BaseModel

from gateway import __version__
from gateway.config.files import Files, Unreadable
from gateway.config.lists import MAX_LIST_BYTES, ListStore
from gateway.policy.lists import RuleList

DOWNLOAD_SECONDS = 120
SILENCE_SECONDS = 15
RETRY_HOURS = 0.25
_VALIDATORS = {"etag": "if-none-match", "last-modified": "if-modified-since"}
_ANY_SITES = [f"any-site-at-all.{suffix}" for suffix in ("com", "org", "net")]
_ACCEPT = "; if that is right, run `serpgate lists --accept`"


def without_secrets(url: str) -> str:
    """Without a password or a query, which may be secret."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


class Status(BaseModel):
    checked: float = 0
    problem: str = ""
    """Why the latest copy is not in force. The rest describes the one that is."""
    rules: int = 0
    covers_any_site: bool = False
    conditions: dict[str, str] = {}


@dataclass(frozen=True, slots=True)
class Subscription:
    url: str
    folder: Path
    hours: float

    @property
    def name(self) -> str:
        return without_secrets(self.url)

    @property
    def path(self) -> Path:
        return self.folder / f"{hashlib.sha256(self.url.encode()).hexdigest()[:16]}.list"

    @property
    def status_path(self) -> Path:
        return self.path.with_suffix(".json")

    def status(self) -> Status:
        with suppress(OSError, ValueError):
            return Status.model_validate_json(self.status_path.read_bytes())
        return Status()

    def is_due(self) -> bool:
        status = self.status()
        hours = min(self.hours, RETRY_HOURS) if status.problem else self.hours
        return not 0 <= time.time() - status.checked < hours * 3600

    def update(self, try_out: Callable[[Path], object], *, accept: bool = False) -> Status:
        """`try_out` raises Unreadable for a copy that must not be used. Raises OSError."""
        self.folder.mkdir(parents=True, exist_ok=True)
        old = self.status() if self.path.exists() else Status()
        # Replicas may share the folder, so each writes a file of its own and renames it.
        draft = self.path.with_suffix(f".{secrets.token_hex(4)}")
        try:
            try:
                new = old.model_copy(update={"problem": ""})
                if (conditions := _download(self.url, old.conditions, draft)) is not None:
                    new = _measured(ListStore.parse(Files(), draft, self.name), conditions)
                    _check_change(old if old.rules and not accept else new, new)
                    try_out(draft)
                    draft.replace(self.path)
            except Unreadable as error:
                new = old.model_copy(update={"problem": str(error)})
            new.checked = time.time()
            draft.write_text(new.model_dump_json())
            draft.replace(self.status_path)
            return new
        finally:
            draft.unlink(missing_ok=True)


def _measured(parsed: RuleList, conditions: dict[str, str]) -> Status:
    covers = any(parsed.rules.match(site, (), refusing=True) for site in _ANY_SITES)
    return Status(rules=len(parsed), covers_any_site=covers, conditions=conditions)


def _check_change(old: Status, new: Status) -> None:
    if new.rules * 2 <= old.rules:
        raise Unreadable(f"went from {old.rules:,} rules to {new.rules:,}{_ACCEPT}")
    if new.covers_any_site and not old.covers_any_site:
        raise Unreadable(f"now covers the whole of .com, .org or .net{_ACCEPT}")


def _download(url: str, conditions: dict[str, str], draft: Path) -> dict[str, str] | None:
    """The conditions for the next request. None if it has not changed."""
    headers, end = {"user-agent": f"serpgate/{__version__}"}, time.monotonic() + DOWNLOAD_SECONDS
    try:
        with httpx.stream(
            "GET", url, headers=headers | conditions, follow_redirects=True, timeout=SILENCE_SECONDS
        ) as response:
            schemes = {each.url.scheme for each in (*response.history, response)}
            if url.lower().startswith("https") and schemes != {"https"}:
                raise Unreadable("redirects from https to http")
            if response.status_code == 304 and conditions:
                return None
            if response.status_code != 200:
                raise Unreadable(f"answered with status {response.status_code}")
            with draft.open("wb") as file:
                for piece in response.iter_bytes():
                    file.write(piece)
                    if file.tell() > MAX_LIST_BYTES or time.monotonic() > end:
                        raise Unreadable(f"is over 64 MiB, or took over {DOWNLOAD_SECONDS} s")
    except httpx.HTTPError, httpx.InvalidURL:
        raise Unreadable("cannot be reached, or its download broke off") from None
    given = ((asked, response.headers.get(name, "")) for name, asked in _VALIDATORS.items())
    return {asked: value for asked, value in given if value and value.isascii()}
