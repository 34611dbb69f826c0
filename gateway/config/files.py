"""One pass over the operator's files: what was read, in what state, and what was wrong."""

import errno
import hashlib
import os
import signal
import stat
import sys
import time
from collections.abc import Iterable, Mapping
from copy import replace
from pathlib import Path
from typing import Any, NamedTuple

from gateway.core.errors import Fault

MAX_TOML_BYTES = 8 * 1024 * 1024
SETTLE_SECONDS = 0.25


class Stamp(NamedTuple):
    """Changes whenever what a path leads to does, through any symlinks."""

    inode: int = 0
    state: tuple[object, ...] = ()


Stamps = dict[Path, Stamp | None]


class Unreadable(Exception):
    """The message says why, and leaves out the path, which came from a configured value."""


class Unsettled(Unreadable):
    """Half a file may still parse."""


def policy_files(folder: Path) -> list[Path]:
    # Dot files are editors' scratch copies and Kubernetes' own `..data`.
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() == ".toml")


def stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return Stamp(state=tuple(policy_files(path)))
    except OSError:
        return None
    return Stamp(status.st_ino, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def stamps(paths: Iterable[Path]) -> Stamps:
    return {path: stamp(path) for path in paths}


def shown(path: Path) -> str:
    return os.path.normpath(path).encode(errors="replace").decode()


class Files:
    def __init__(
        self,
        still: Stamps | None = None,
        last_good: Mapping[Path, bytes] = {},
        forced: bool = False,
        with_secrets: bool = True,
    ) -> None:
        """In a reload, `still` holds the files that are known to have stopped changing."""
        self.stamps: Stamps = {}
        self.faults: list[Fault] = []
        self.held: list[Fault] = []
        """Files whose last good content was used. They do not stop the load."""
        self.kept: set[Path] = set()
        """Of those, the ones that are not lists."""
        self.missing: dict[tuple[Path, str], Any] = {}
        """The subscription of each list that has no copy yet, by its policy's file and its URL."""
        self.left_out: set[Path] = set()
        """New policy files that wait for such a list."""
        self.unsettled = False
        """Something may become usable without changing again."""
        self.forced = forced
        self.with_secrets = with_secrets
        self.texts: dict[Path, bytes] = {}
        self._still = still
        self._last_good = last_good
        self._rested_at = 0.0
        self._digest = hashlib.sha256()

    @property
    def version(self) -> str:
        """The same on every replica that holds the same files."""
        return self._digest.hexdigest()[:12]

    def restart(self) -> None:
        """Forget what was found, so that the load can be retried."""
        self.faults, self._digest = [], hashlib.sha256()
        kept = set(map(shown, self.kept | self.left_out))
        self.held = [fault for fault in self.held if fault.file in kept]

    def hold_back(self, fault: Fault, path: Path) -> None:
        """Retry with a file's last good content, or without the file if it is new."""
        if path in self._last_good:
            self.texts[path] = self._last_good[path]
            self.kept.add(path)
            fault = replace(fault, problem=f"{fault.problem}; its last good content is in force")
        else:
            del self.texts[path]
            self.left_out.add(path)
        self.held.append(fault)

    def watch(self, path: Path) -> Stamp | None:
        return self.stamps.setdefault(path, stamp(path))

    def include(self, content: bytes) -> None:
        """Make something count toward the version."""
        self._digest.update(hashlib.sha256(content).digest())

    def text(self, path: Path, limit: int = MAX_TOML_BYTES, *, secret: bool = False) -> str:
        """Raises Unreadable. A secret is not in git, so it is no part of the version."""
        try:
            if path not in self.texts:
                self.texts[path] = self.content(path, limit)
        except Unsettled as error:
            if path not in self._last_good:
                raise
            self.texts[path] = self._last_good[path]
            self.kept.add(path)
            self.held.append(Fault(shown(path), "", f"{error}; its last good content is in force"))
        if not secret:
            self.include(self.texts[path])
        try:
            return self.texts[path].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Unreadable("is not UTF-8 text; save it as UTF-8") from None

    def content(self, path: Path, limit: int) -> bytes:
        """Raises Unreadable, and Unsettled for a file that may not be whole."""
        before = self.watch(path)
        try:
            content = _read(path, limit)
            was_still = self._still is None or self._still.get(path) == before
            if not (was_still or self._is_old(path)) or stamp(path) != before:
                time.sleep(SETTLE_SECONDS)
                self._rested_at = time.time()
                if _read(path, limit) != content:
                    raise Unsettled("keeps changing")
        except Unsettled:
            self.unsettled = True
            raise
        return content

    def _is_old(self, path: Path) -> bool:
        """One wait serves for all the files that were new before it."""
        state = self.stamps[path]
        return bool(state and state.state[-1:] < ((self._rested_at - SETTLE_SECONDS) * 1e9,))


def _read(path: Path, limit: int) -> bytes:
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise Unreadable("is not a regular file")
        if status.st_size > limit:
            raise Unreadable(f"is larger than the limit of {limit // 1024:,} KiB")
        with path.open("rb") as file:
            if _has_writer(file.fileno()):
                raise Unsettled("is still being written")
            return file.read()
    except FileNotFoundError:
        raise Unreadable("does not exist") from None
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease while any process has the file open for writing.

    It answers only the file's owner, and only on a local file system.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        # A writer that came during the lease would raise SIGIO, which ends the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN and not _is_remote(descriptor)
    return False


def _is_remote(descriptor: int) -> bool:
    """NFS and SMB give the same refusal for any file that they have not been delegated."""
    device = os.fstat(descriptor).st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines())
    own = (fields for fields in mounts if fields[2] == f"{os.major(device)}:{os.minor(device)}")
    return any(fields[fields.index("-") + 1].startswith(("nfs", "cifs", "smb")) for fields in own)
