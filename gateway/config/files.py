"""Read the operator's files, without ever using one that is only half written."""

import errno
import fcntl
import hashlib
import os
import signal
import stat
import sys
import time
from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateway.core.errors import Fault

MAX_TOML_BYTES = 8 * 1024 * 1024
SETTLE_SECONDS = 0.25


class Stamp(Struct, frozen=True):
    """The state of a file or folder, through any symlinks. It changes whenever the content does."""

    inode: int = 0
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    policy_files: tuple[Path, ...] = ()


Stamps = dict[Path, Stamp | None]


class Unreadable(Exception):
    """A file cannot be used. The message leaves out the path, which is a configured value."""


class Unsettled(Unreadable):
    """A file is still being written. It is not used, since half a file may still parse."""


def policy_files(folder: Path) -> list[Path]:
    # Dot files are editors' scratch copies and Kubernetes' own `..data`.
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() == ".toml")


def stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return Stamp(policy_files=tuple(policy_files(path)))
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def shown(path: Path) -> str:
    """Format a path for a message."""
    return os.path.normpath(path).encode(errors="replace").decode()


class Files:
    """Reads the files for one load, and records their stamps and faults."""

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
        """Faults that do not stop the load, since the file's last good content was used."""
        self.kept: set[Path] = set()
        """The files, other than lists, whose last good content was used."""
        self.missing: dict[tuple[Path, str], Any] = {}
        """The subscription of each list that has no copy yet, by its policy's file and its URL."""
        self.left_out: set[Path] = set()
        """New policy files that wait for such a list."""
        self.unsettled = False
        """Whether to load again soon, since a file may become usable without changing."""
        self.forced = forced
        self.with_secrets = with_secrets
        self.texts: dict[Path, bytes] = {}
        self._still = still
        self._last_good = last_good
        self._waited_until = 0.0
        self._digest = hashlib.sha256()

    @property
    def version(self) -> str:
        """A hash of what was read. It is the same on every replica that holds the same files."""
        return self._digest.hexdigest()[:12]

    def reset(self) -> None:
        """Forget what was found, so that the load can be retried."""
        self.faults, self._digest = [], hashlib.sha256()
        kept = set(map(shown, self.kept | self.left_out))
        self.held = [fault for fault in self.held if fault.file in kept]

    def hold_back(self, fault: Fault, path: Path) -> None:
        """Use a file's last good content from now on, or leave the file out if it is new."""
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

    def add_to_version(self, content: bytes) -> None:
        self._digest.update(hashlib.sha256(content).digest())

    def text(self, path: Path, limit: int = MAX_TOML_BYTES, *, secret: bool = False) -> str:
        """Read text, or raise Unreadable. A secret is not in git, so the version omits it."""
        try:
            if path not in self.texts:
                self.texts[path] = self.content(path, limit)
        except Unsettled as error:
            if path not in self._last_good:
                raise
            self.hold_back(Fault(shown(path), "", str(error)), path)
        if not secret:
            self.add_to_version(self.texts[path])
        try:
            return self.texts[path].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Unreadable("is not UTF-8 text; save it as UTF-8") from None

    def content(self, path: Path, limit: int) -> bytes:
        """Read bytes, or raise Unreadable, which is Unsettled if the file may not be whole."""
        before = self.watch(path)
        try:
            content = _read(path, limit)
            was_still = self._still is None or self._still.get(path) == before
            if not (was_still or self._is_old(path)) or stamp(path) != before:
                time.sleep(SETTLE_SECONDS)
                self._waited_until = time.time()
                if _read(path, limit) != content:
                    raise Unsettled("keeps changing")
        except Unsettled:
            self.unsettled = True
            raise
        return content

    def _is_old(self, path: Path) -> bool:
        """Return whether the file last changed before an earlier wait, so it needs no other."""
        state = self.stamps[path]
        return bool(state and state.ctime_ns < (self._waited_until - SETTLE_SECONDS) * 1e9)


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
    """Return whether any process has the file open for writing, as far as can be known.

    Linux then refuses a read lease. It answers only the file's owner, on a local file system.
    """
    if sys.platform != "linux":
        return False
    try:
        # A writer that came during the lease would raise SIGIO, which ends the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN and not _is_remote(descriptor)
    return False


def _is_remote(descriptor: int) -> bool:
    """Detect NFS and SMB, which refuse a lease on any file that they have not been delegated."""
    device = os.fstat(descriptor).st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines())
    own = (fields for fields in mounts if fields[2] == f"{os.major(device)}:{os.minor(device)}")
    return any(fields[fields.index("-") + 1].startswith(("nfs", "cifs", "smb")) for fields in own)
