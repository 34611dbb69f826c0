"""HTML: the main content as Markdown, with nothing that a visitor would not see.

A page that marks its main content is rendered as it is, less its furniture. trafilatura, which is
ten times slower, finds the content of the rest.
"""

import re
from copy import replace

import turbohtml
from turbohtml import Document, Element, Markdown

from gateway.reader.extract.text import known_label, without_markup
from gateway.reader.extract.unseen import remove_unseen, size
from gateway.reader.values import Content, Redirect

MAX_REFRESH_SECONDS = 10
_MAX_SEARCHED = 500_000
"""Characters of HTML. trafilatura takes seconds on more, and loses what is nested too deep."""
_TOO_DEEP = "/".join(["/html", *"*" * 200])

_FURNITURE = (
    "nav, footer, button:not(h1 *, h2 *, h3 *, h4 *, dt *), [aria-hidden=true], "
    "aside:not(main *, article *), header:not(main *, article *), [role=navigation], "
    "[role=banner], [role=contentinfo], [role=complementary], [role=dialog], [role=search]"
)
_FURNITURE_NAME = re.compile(
    r"(?<![a-z0-9])(?:cookies?|consent|breadcrumbs?|share|sharing|social|related|newsletter"
    r"|sidebar|modal|popup|comments?|menu|navbar|nav|footer|advert\w*|promo|subscribe|toc"
    r"|pagination|sr-only|recommend\w*)(?![a-z0-9])"
)
_THREAD = re.compile(rb"DiscussionForumPosting|QAPage")
_STYLE = Markdown(
    escaping=Markdown.Escaping(mode="none"),
    images=Markdown.Images(mode="ignore"),
    tables=Markdown.Tables(cell_blocks="text"),
)
_EMPTY_LINK = re.compile(r"(?<![\w\]])\[\s*\]\(https?:[^()\s]*\)")


def read(content: bytes, charset: str | None, url: str) -> Content | Redirect:
    document = turbohtml.parse(
        content, encoding=known_label(charset), detect_encoding=True, positions=False
    )
    delay, target = document.meta_refresh(url) or (0, url)
    if delay <= MAX_REFRESH_SECONDS and target.partition("#")[0] != url:
        return Redirect(target)
    title, claimed = document.select_one("title"), document.select_one("meta[property='og:url']")
    page = Content(
        "", " ".join(title.text.split()) if title else "", "", _attribute(claimed, "content")
    )
    if (body := document.select_one("body")) is None:
        return page

    remove_unseen(document, body)
    document.resolve_links(document.base_url(url))
    _remove(body.select(_FURNITURE), under=size(body) // 2)
    main = max(body.select("main, [role=main]"), key=size, default=body)
    main = main if size(main) >= 0.3 * size(body) else body
    is_thread = bool(_THREAD.search(content))
    if not is_thread:
        named = main.select("div, section, aside, ul, ol, form")
        _remove([block for block in named if _is_furniture(block)], under=int(0.4 * size(main)))
    markdown = (
        _found_content(document, url) if main is body or is_thread else ""
    ) or main.to_markdown(_STYLE)
    markdown = _EMPTY_LINK.sub("", markdown)
    return replace(page, text=without_markup(markdown), markdown=markdown)


def _is_furniture(block: Element) -> bool:
    # A section's id is often its subject.
    names = _attribute(block, "class") + (
        f" {_attribute(block, 'id')}" if block.tag == "div" else ""
    )
    return bool(_FURNITURE_NAME.search(names.lower())) and not block.closest("pre")


def _found_content(document: Document, url: str) -> str:
    markup = document.serialize()
    if len(markup) > _MAX_SEARCHED or document.xpath(_TOO_DEEP):
        return ""
    import trafilatura

    return trafilatura.extract(markup, url, output_format="markdown", include_links=True) or ""


def _remove(elements: list[Element], under: int) -> None:
    """What holds most of a page is its content, whatever it is called."""
    for element in elements:
        if size(element) < under:
            element.extract()


def _attribute(element: Element | None, name: str) -> str:
    return element.attr(name) or "" if element is not None else ""
