"""One pass over the operator's files: what was read, in what state, and what was wrong."""

import hashlib
import os
import stat
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gateway.errors import Fault

MAX_TOML_BYTES = 8 * 1024 * 1024
# Each read gives up the GIL, and a busy event loop is slow to hand it back.
_BUFFER_BYTES = 1024 * 1024

Stamps = dict[Path, Hashable]


class Unreadable(Exception):
    """The message says why, and leaves out the path, which came from a configured value."""


def policy_files(folder: Path) -> list[Path]:
    # Dot files are editors' scratch copies and Kubernetes' own `..data`.
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() == ".toml")


def stamp(path: Path) -> Hashable:
    """Changes whenever what `path` leads to does, through any symlinks."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return tuple(policy_files(path))
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamps(paths: Iterable[Path]) -> Stamps:
    return {path: stamp(path) for path in paths}


def shown(path: Path) -> str:
    return os.path.normpath(path).encode(errors="replace").decode()


class Files:
    def __init__(self) -> None:
        self.stamps: Stamps = {}
        self.faults: list[Fault] = []
        self._digest = hashlib.sha256()

    @property
    def version(self) -> str:
        """The same on every replica that holds the same files."""
        return self._digest.hexdigest()[:12]

    def watch(self, path: Path) -> Hashable:
        return self.stamps.setdefault(path, stamp(path))

    def include(self, content: bytes) -> None:
        """Make something count toward the version."""
        self._digest.update(hashlib.sha256(content).digest())

    @contextmanager
    def open(self, path: Path, limit: int) -> Iterator[BinaryIO]:
        """Raises Unreadable, for whatever goes wrong while it is open too."""
        self.watch(path)
        try:
            # Opening a pipe would wait for ever.
            if not stat.S_ISREG((status := path.stat()).st_mode):
                raise Unreadable("is not a regular file")
            if status.st_size > limit:
                raise Unreadable(f"is larger than the limit of {limit // 1024:,} KiB")
            with path.open("rb", buffering=_BUFFER_BYTES) as file:
                yield file
        except FileNotFoundError:
            raise Unreadable("does not exist") from None
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise Unreadable("is not UTF-8 text; save it as UTF-8") from None

    def text(self, path: Path, limit: int = MAX_TOML_BYTES) -> str:
        with self.open(path, limit) as file:
            self.include(content := file.read())
            return content.decode("utf-8-sig")
