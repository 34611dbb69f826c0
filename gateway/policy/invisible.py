"""Removing characters that a model reads and a person cannot see."""

import re
from typing import Any

import orjson

from gateway.core.turns import pause


def _flag(region: str) -> str:
    return "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"


# Tag characters, bidi controls, blanks of no width, and variation selectors, which can spell bytes.
_HIDDEN = "\u200b\u202a-\u202e\u2061-\u206f\ufeff\ufff9-\ufffb\U000e0000-\U000e0fff"
_SELECTOR = "[\ufe00-\ufe0f]"
_SUSPECT = re.compile(f"[{_HIDDEN}]|{_SELECTOR}{_SELECTOR}")
# The three flags that are spelt with tags stay, and so does one selector after its character.
_KEPT_OR_HIDDEN = re.compile(
    f"({'|'.join(map(_flag, ('gbeng', 'gbsct', 'gbwls')))}"
    f"|(?<=[\u3400-\u9fff\U00020000-\U0003ffff])[\U000e0100-\U000e01ef])"
    f"|({_SELECTOR})[{_HIDDEN}\ufe00-\ufe0f]+|[{_HIDDEN}]+"
)
_ASCII = bytes(range(128))
_PIECE = 32_768


def visible(value: Any) -> Any:
    """Do as `without_hidden`, but first check the whole value at once, since most hide nothing.

    The check reserves many times the value's size, so it does not suit a page's text.
    """
    if (encoded := orjson.dumps(value)).isascii():
        return value
    if len(encoded) < 8 * _PIECE and not _is_suspect(encoded):
        return value
    return without_hidden(value)


def without_hidden(value: Any) -> Any:
    """Remove the hidden characters from every string in a JSON value.

    Joiners and direction marks stay, since some scripts need them.
    """
    pause()
    if type(value) is dict:
        return {without_hidden(name): without_hidden(member) for name, member in value.items()}
    if type(value) is list:
        return [without_hidden(entry) for entry in value]
    if type(value) is not str or value.isascii():
        return value
    if len(value) > _PIECE:
        return "".join(without_hidden(value[i : i + _PIECE]) for i in range(0, len(value), _PIECE))
    return (
        _KEPT_OR_HIDDEN.sub(r"\1\2", value) if _is_suspect(value.encode(errors="ignore")) else value
    )


def _is_suspect(encoded: bytes) -> bool:
    # The pattern is slow, and most text is mostly ASCII.
    return bool(_SUSPECT.search(encoded.translate(None, _ASCII).decode()))
