"""Read API keys from the config, a variable or a file. No message here quotes a key."""

import hashlib
import os
import re
from collections.abc import Mapping

from msgspec import Struct

from gateway.config.document import Document
from gateway.config.schema import GatewayFile
from gateway.core.values import Confidential

MAX_KEY_BYTES = 8 * 1024
_SENDABLE = re.compile(r"[!-~]+")

Config = Document[GatewayFile]


class Key(Confidential, Struct, frozen=True):
    value: str
    label: str
    """The variable or setting that messages name it by."""
    source: str | None = None
    """The variable or file that holds it, if it is outside the config."""


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def is_sendable(key: str) -> bool:
    return len(key) <= MAX_KEY_BYTES and _SENDABLE.fullmatch(key) is not None


def read_key(
    config: Config, table: str, sources: Mapping[str, str | None], default_env: str | None = None
) -> Key | None:
    """Read a key from the one setting in `sources` that has a value, or report a fault."""
    if any(config.has_fault(f"{table}.{setting}") for setting in sources):
        return None
    given = [(setting, value) for setting, value in sources.items() if value is not None]
    if not given and default_env:
        given = [(next(name for name in sources if name.endswith("_env")), default_env)]
    if len(given) != 1:
        config.fault(f"{table}.{next(iter(sources))}", f"set exactly one of {', '.join(sources)}")
        return None
    setting, value = given[0]
    place = f"{table}.{setting}"
    if setting.endswith(("_env", "_file")) and not config.files.with_secrets:
        return Key(f"unread:{value}", place)
    return _read(config, place, value)


def read_digest(config: Config, table: str, sources: Mapping[str, str | None]) -> bytes | None:
    """Read the hash of a key that is only ever compared, and so may be given as a hash."""
    if (key := read_key(config, table, sources)) is None:
        return None
    return bytes.fromhex(key.value) if key.label.endswith("_sha256") else digest(key.value)


def _read(config: Config, place: str, value: str) -> Key | None:
    label, source, subject, text = place, None, "the key", value
    if place.endswith("_env"):
        # A key pasted in place of its variable's name must not be echoed.
        named = value in os.environ or re.fullmatch(r"[A-Z0-9]+(_[A-Z0-9]+)+", value)
        label, source = value if named else place, f"env:{value}"
        subject = f"the variable {value}" if named else "the variable that it names"
        text = os.environ.get(value, "")
    elif place.endswith("_file"):
        path = config.resolve(value)
        source, subject = f"file:{os.path.normpath(path.absolute())}", "the file that it names"
        if (content := config.read_file(place, value, MAX_KEY_BYTES, secret=True)) is None:
            return None
        text = content

    key = text.strip()
    if not key.strip("\"' "):
        config.fault(place, f"{subject} is missing or blank; set it to the key")
    elif key[0] in "\"'" or key[-1] in "\"'":
        config.fault(place, f"{subject} has quotes around it; remove them")
    elif not is_sendable(key):
        config.fault(place, f"{subject} holds spaces, lines or non-ASCII text; give the key alone")
    else:
        return Key(key, label, source)
    return None
