"""From a page's bytes to its text. This runs in a worker process, since any of it can hang."""

import zlib
from email.message import Message
from functools import lru_cache
from typing import Any

from protego import Protego

from gateway.core.endpoints import Json
from gateway.reader.extract import html, pdf, text
from gateway.reader.extract.text import Unreadable
from gateway.reader.media import Kind, kind_of


def run(job: Json, body: bytes) -> Json:
    """What a hop gave: a page, a redirect, robots.txt or its verdict, or an error."""
    try:
        if "agent" in job:
            return {"allowed": _robots(body).can_fetch(job["url"], job["agent"])}
        body = _inflated(body, job["encoding"], job["limit"])
        if job["robots"]:
            return {"robots": body[: job["limit"]].decode("utf-8-sig", "replace")}
        if len(body) > job["limit"]:
            raise Unreadable(f"is larger than {job['limit'] / 1e6:g} MB once inflated")
        return _page(body, job["type"], job["url"])
    except Unreadable as error:
        return {"error": str(error), "final": error.final}


def _page(body: bytes, content_type: str, url: str) -> Json:
    header = Message()
    header["content-type"] = content_type
    charset, kind = header.get_content_charset(), kind_of(content_type)
    if body.startswith(b"%PDF-") or kind is Kind.PDF:
        page = pdf.read(body)
    elif kind is Kind.TEXT or kind is Kind.MARKDOWN:
        page = text.read(body, charset, is_markdown=kind is Kind.MARKDOWN)
    elif kind is Kind.HTML or body[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        page = html.read(body, charset, url)
    else:
        page = text.read(body, charset, is_markdown=url.endswith(".md"))
    if "redirect" not in page and not any(map(str.isalnum, page["text"])):
        raise Unreadable("has no text, or shows it only with JavaScript", final=False)
    return page


def _inflated(body: bytes, encoding: str, limit: int) -> bytes:
    """It stops one byte past the limit."""
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Unreadable("is compressed in a way that was not asked for", final=False)
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, limit + 1)
    except zlib.error:
        raise Unreadable("is not valid gzip", final=False) from None


@lru_cache(maxsize=32)
def _robots(rules: bytes) -> Any:
    return Protego.parse(rules.decode())
