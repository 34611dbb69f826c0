"""Undoing a reply's content encoding a piece at a time, so that its reader can stop a bomb."""

import zlib
from collections.abc import Iterator
from compression import zstd
from typing import Any, Protocol

import brotli
import httpx

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
PIECE_BYTES = 128 * 1024
_CODINGS = "gzip", "x-gzip", "deflate", "zstd", "br", "compress", "x-compress", "dcb", "dcz"
ERRORS = (zlib.error, zstd.ZstdError, brotli.error)
# RFC 9659 limits a window to 8 MiB.
_ZSTD_OPTIONS: Any = {zstd.DecompressionParameter.window_log_max: 23}


class Inflater(Protocol):
    @property
    def finished(self) -> bool:
        """Whether the data so far is a whole stream."""

    def inflate(self, data: bytes) -> Iterator[bytes]: ...


def encoding_of(header: str) -> str:
    """Return the codings that a `Content-Encoding` names. Browsers ignore any other label."""
    labels = (label.strip() for label in header.lower().split(","))
    return ", ".join(label for label in labels if label in _CODINGS)


def inflater_for(encoding: str) -> Inflater:
    match encoding:
        case "gzip" | "x-gzip" | "deflate":
            return _Gzip()
        case "zstd":
            return _Zstd()
        case "br":
            return _Brotli()
    raise httpx.DecodingError("is compressed in a way that was not asked for")


class _Gzip:
    def __init__(self) -> None:
        self._member = zlib.decompressobj(zlib.MAX_WBITS | 32)
        self._padded = False

    @property
    def finished(self) -> bool:
        return self._member.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        full = False
        while (data or full) and not self._padded:
            if self._member.eof:
                # Another member may follow. Anything else is padding, which browsers ignore.
                self._padded = bool(data) and data[0] != 0x1F
                if self._padded or not data:
                    return
                self._member = zlib.decompressobj(zlib.MAX_WBITS | 32)
            yield (piece := self._member.decompress(data, PIECE_BYTES))
            data = self._member.unused_data or self._member.unconsumed_tail
            full = len(piece) == PIECE_BYTES


class _Zstd:
    def __init__(self) -> None:
        self._frame = zstd.ZstdDecompressor(options=_ZSTD_OPTIONS)

    @property
    def finished(self) -> bool:
        return self._frame.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        while data or not (self._frame.needs_input or self._frame.eof):
            if self._frame.eof:
                self._frame = zstd.ZstdDecompressor(options=_ZSTD_OPTIONS)
            yield self._frame.decompress(data, PIECE_BYTES)
            data = self._frame.unused_data


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    @property
    def finished(self) -> bool:
        return bool(self._stream.is_finished())

    def inflate(self, data: bytes) -> Iterator[bytes]:
        while piece := self._stream.process(data, output_buffer_limit=PIECE_BYTES):
            yield piece
            data = b""
