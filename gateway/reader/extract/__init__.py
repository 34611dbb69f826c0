"""From a page's bytes to its text. This runs in a worker process, since any of it can hang."""

from email.message import Message
from functools import lru_cache
from typing import Any

from protego import Protego

from gateway.reader.extract import html, pdf, text
from gateway.reader.extract.text import Unreadable
from gateway.reader.media import Kind, kind_of
from gateway.reader.values import Content, Failure, Hop, Job, Redirect, RobotsJob


def run(job: Job) -> Hop | bool:
    if isinstance(job, RobotsJob):
        return bool(_robots(job.rules).can_fetch(job.url, job.agent))
    try:
        return _page(job.body, job.content_type, job.url)
    except Unreadable as error:
        return Failure(str(error), error.final)


def _page(body: bytes, content_type: str, url: str) -> Content | Redirect:
    page: Content | Redirect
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
    if isinstance(page, Content) and not any(map(str.isalnum, page.text)):
        raise Unreadable("has no text, or shows it only with JavaScript", final=False)
    return page


@lru_cache(maxsize=32)
def _robots(rules: str) -> Any:
    return Protego.parse(rules)
