"""From a page's bytes to its text. This runs in a worker process, since any of it can hang."""

from copy import replace
from email.message import Message
from functools import lru_cache
from typing import Any

from protego import Protego

from gateway.policy.links import Links
from gateway.reader.extract import html, links, text
from gateway.reader.extract.text import Unreadable
from gateway.reader.media import Kind, kind_of
from gateway.reader.values import (
    Content,
    Failure,
    FindLinksJob,
    Hop,
    Job,
    KeepLinksJob,
    PageJob,
    Redirect,
    RobotsJob,
)


def run(job: Job) -> Hop | bool | Links | list[str]:
    match job:
        case RobotsJob(url, agent, rules):
            return bool(_robots(rules).can_fetch(url, agent))
        case FindLinksJob(url, texts):
            return links.find(texts, url)
        case KeepLinksJob(url, texts, allowed):
            return [links.keep_only(each, url, allowed) for each in texts]
    try:
        return _page(job)
    except Unreadable as error:
        return Failure(str(error), error.final)
    except RecursionError:
        return Failure("is nested too deeply", final=True)


def _page(job: PageJob) -> Content | Redirect:
    page: Content | Redirect
    url, content_type, body = job.url, job.content_type, job.body
    header = Message()
    header["content-type"] = content_type
    charset, kind = header.get_content_charset(), kind_of(content_type)
    if body.startswith(b"%PDF-") or kind is Kind.PDF:
        from gateway.reader.extract import pdf

        page = pdf.read(body)
    elif kind is Kind.TEXT or kind is Kind.MARKDOWN:
        page = text.read(body, charset, is_markdown=kind is Kind.MARKDOWN)
    elif kind is Kind.HTML or body[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        page = html.read(body, charset, url, whole=job.whole)
    else:
        page = text.read(body, charset, is_markdown=url.endswith(".md"))
    if isinstance(page, Redirect):
        return page
    if not any(map(str.isalnum, page.text)):
        raise Unreadable("has no text", final=False)
    return replace(page, links=links.find([page.markdown, page.text], url))


@lru_cache(maxsize=32)
def _robots(rules: str) -> Any:
    return Protego.parse(rules)
