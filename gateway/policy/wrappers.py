"""Links that stand for a page somewhere else: archives, readers, image proxies, click counters."""

import base64
import re
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from urllib.parse import unquote

import ada_url
from msgspec import Struct

from gateway.core.turns import pause
from gateway.policy import google
from gateway.policy.google import Wrapper, parameters, with_scheme
from gateway.policy.hosts import host_of, suffixes


class Kind(Enum):
    MIRROR = auto()
    """The site shows the target's content."""
    COUNTER = auto()
    """The site only redirects, as a click counter does."""


class _Form(Struct, frozen=True):
    kind: Kind
    path: re.Pattern[str]
    parameters: list[str]


_SITE = r"((?:https?:|[^/?]+\.[^/?]).*)"
_STAMP = r"(?:[\d*][^/]{0,24}(?<!\.[a-z]{2})(?<!\.[a-z]{3})/)?"
_ARCHIVE_TODAY = " ".join(f"archive.{tld}" for tld in ("today", "ph", "is", "li", "md", "vn", "fo"))
# Each row has hosts (subdomains count), the path's start, and the parameters that hold the target.
# A group in the path's pattern holds it instead. A link that fits but has no target is refused.
_TABLE = {
    Kind.MIRROR: [
        ("archive.org", rf"/(?:web|save)/{_STAMP}{_SITE}", ""),
        ("wayback.archive-it.org webarchive.loc.gov", rf"/[\w-]+/{_STAMP}{_SITE}", ""),
        ("arquivo.pt webarchive.nationalarchives.gov.uk", rf"/[a-z]+/{_STAMP}{_SITE}", ""),
        (_ARCHIVE_TODAY, rf"/(?:o/\w+/|newest/|oldest/|latest/|[\d.-]+/)?{_SITE}", ""),
        (_ARCHIVE_TODAY, r"/(?:submit/)?\?|/(?:wip/)?\w{4,6}(?:[/?]|\Z)", "url"),
        ("webcache.googleusercontent.com", "/search", "q"),
        ("docs.google.com drive.google.com", r"/(?:viewer|gview|viewerng/viewer)\b.*url=", "url"),
        ("view.officeapps.live.com", "/op/", "src"),
        ("12ft.io removepaywall.com", r"/(?:proxy|search)\?", "q url"),
        ("r.jina.ai 12ft.io removepaywall.com smry.ai freedium.cfd markdown.new", f"/{_SITE}", ""),
        ("i0.wp.com i1.wp.com i2.wp.com i3.wp.com", f"/{_SITE}", ""),
        ("wsrv.nl images.weserv.nl", r"/\?", "url"),
        ("external-content.duckduckgo.com proxy.duckduckgo.com", "/iu", "u"),
        ("res.cloudinary.com substackcdn.com", r"(?:/[\w-]+)?/image/fetch/.*?(https?:.*)", ""),
    ],
    Kind.COUNTER: [
        ("facebook.com l.messenger.com", r"/(?:l\.php|flx/warn)", "u"),
        ("l.instagram.com l.threads.net", r"/\?", "u"),
        ("out.reddit.com safelinks.protection.outlook.com slack-redir.net", r"/.*\?", "url"),
        ("youtube.com", r"/redirect\b", "q"),
        ("linkedin.com", "/(?:redir/|safety/go)", "url"),
        ("steamcommunity.com", "/linkfilter", "url u"),
        ("vk.com", r"/away\.php", "to"),
        ("t.umblr.com", "/redirect", "z"),
        ("href.li", rf"/\?{_SITE}", ""),
        ("r.search.yahoo.com", r"(?:.*/RU=([^/]+))?", ""),
        ("duckduckgo.com", r"/(?:l/|y\.js)", "uddg"),
        ("bing.com", "/(?:ck/|aclick|news/apiclick)", "url u"),
    ],
}
_FORMS: dict[str, list[_Form]] = {}
for _kind, _rows in _TABLE.items():
    for _hosts, _path, _names in _rows:
        for _host in _hosts.split():
            _form = _Form(_kind, re.compile(_path, re.IGNORECASE | re.DOTALL), _names.split())
            _FORMS.setdefault(_host, []).append(_form)
_ENDINGS = tuple(_FORMS)

_CACHE_KEY = re.compile(r"cache:(?:[\w-]{8,16}:)?(\S+).*", re.DOTALL)
_EMBEDDED = re.compile(r"(?=(?:https?:[/\\]*|[=/]//)([^\s\"'<>]+))", re.IGNORECASE)
_MAX_ESCAPING = 3
MAX_EMBEDDED = 50


def may_wrap(host: str) -> bool:
    return host.endswith(_ENDINGS) or google.may_wrap(host)


def shows_other_sites(host: str) -> bool:
    return any(form.kind is Kind.MIRROR for form in _forms(host)) or google.is_mirror(host)


def unwrap(link: str, host: str) -> Wrapper | None:
    """Return what a link stands for, or None for an ordinary page. The host must `may_wrap`."""
    url = ada_url.URL(link)
    if found := _match_form(url, host):
        return Wrapper(found[1])
    return google.unwrap(url, host) if google.may_wrap(host) else None


def destination(link: str) -> str:
    """Return the page behind a click counter if it names exactly one, or else the link itself."""
    if (host := host_of(link)) is None or not may_wrap(host):
        return link
    url = ada_url.URL(link)
    kind, targets = _match_form(url, host) or (None, google.redirect_targets(url, host))
    return targets[0] if kind is not Kind.MIRROR and len(targets) == 1 else link


def embedded_links(link: str) -> list[str] | None:
    """Return every URL in a link's path or query, however escaped. Return None for too many."""
    text, found = link.partition("://")[2].partition("#")[0], dict[str, None]()
    for _ in range(_MAX_ESCAPING + 1):
        # The number is capped: each may run to the link's end, so the cost is quadratic.
        rests = [match[1] for match in islice(_EMBEDDED.finditer(text), MAX_EMBEDDED + 1)]
        if len(rests) > MAX_EMBEDDED:
            return None
        for rest in rests:
            pause()
            # Whether an `&` ends it depends on the server.
            for reading in {rest, re.split("[&;,|]", rest, maxsplit=1)[0]}:
                with suppress(ValueError):
                    url = ada_url.URL(f"https://{reading}")
                    found[f"https://{url.hostname}{url.pathname}{url.search}"] = None
        if text == (text := unquote(text)):
            break
    return list(found)


def _forms(host: str) -> list[_Form]:
    domains = suffixes(host) if host.endswith(_ENDINGS) else ()
    return [form for domain in domains for form in _FORMS.get(domain, ())]


def _match_form(url: ada_url.URL, host: str) -> tuple[Kind, tuple[str, ...]] | None:
    for form in _forms(host):
        rest = "/" + url.pathname.lstrip("/") + url.search
        if match := form.path.match(rest) or form.path.match(unquote(rest)):
            values = parameters(url, form.parameters)
            values += (unquote(group) for group in match.groups() if group)
            return form.kind, tuple(map(_target, values))
    return None


def _target(value: str) -> str:
    if cached := _CACHE_KEY.fullmatch(value):
        value = cached[1]
    elif value.startswith("a1aHR0c"):
        # Bing writes `a1` and then the URL in base64.
        with suppress(ValueError):
            value = base64.urlsafe_b64decode(f"{value[2:]}==").decode()
    # Paths lose one of a scheme's slashes, and weserv writes `ssl:` for it.
    return with_scheme(re.sub(r"\A(?:https?:/*|ssl:|//)", _scheme, value, flags=re.IGNORECASE))


def _scheme(match: re.Match[str]) -> str:
    return "http://" if match[0].lower().startswith("http:") else "https://"
