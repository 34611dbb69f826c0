"""What a page says about itself: its title, its address, its kind and where it leads."""

import re
from contextlib import suppress

import ada_url
from turbohtml import Document, Element

from gateway.reader.refresh import redirect_by
from gateway.reader.values import Redirect

_MAX_CLAIMS = 20
_TYPE = re.compile(r'"@type"\s*:[\s\[]*"(\w+)"')


class Head:
    def __init__(self, document: Document, url: str) -> None:
        self.title = ""
        self.base = ""
        self.redirect: Redirect | None = None
        self.claims: dict[str, list[str]] = {}
        """The addresses that the page gives for itself, under the name that each was given."""
        self._document = document
        self._types: list[str] = []
        self._descriptions: list[Element] = []
        for element in document.iter_elements(("title", "base", "meta", "link", "script")):
            attr = element.attr
            if (tag := element.tag) == "script":
                self._descriptions += [element] if attr("type") == "application/ld+json" else []
            elif tag == "link":
                if "canonical" in (attr("rel") or "").lower():
                    self._claim("canonical", _joined(url, attr("href")))
            elif tag == "title":
                if not self.title and not element.closest("svg"):
                    self.title = " ".join(element.text.split())
            elif tag == "base":
                self.base = self.base or _joined(url, attr("href"))
            elif (attr("http-equiv") or "").lower() == "refresh":
                if not self.redirect and not element.closest("noscript"):
                    self.redirect = redirect_by(attr("content") or "", url)
            else:
                for name in {(attr("property") or "").lower(), (attr("name") or "").lower()}:
                    if name in ("og:url", "twitter:url"):
                        self._claim(name, _joined(url, attr("content")))
                    elif name == "og:type" and attr("content") == "article":
                        self._types.append("Article")
        self.base = self.base or url

    def is_article(self) -> bool:
        """Say whether the page calls itself an article, and not a thread."""
        types = [each.attr("itemtype") or "" for each in self._document.select("[itemtype]")]
        types += self._types + _TYPE.findall("".join(each.text for each in self._descriptions))
        if any(name.endswith(("DiscussionForumPosting", "QAPage")) for name in types):
            return False
        return any(name.endswith(("Article", "BlogPosting")) for name in types)

    def _claim(self, name: str, url: str) -> None:
        if url and url not in (claims := self.claims.setdefault(name, [])):
            claims += [url][: _MAX_CLAIMS - len(claims)]


def _joined(url: str, written: str | None) -> str:
    with suppress(ValueError):
        return ada_url.join_url(url, written) if written else ""
    return ""
