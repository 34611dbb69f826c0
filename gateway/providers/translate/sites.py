"""A caller's own `site:` operators, which are enforced here since few providers honour them."""

import re
from contextlib import suppress

import ada_url
from msgspec import Struct

from gateway.core.endpoints import Json
from gateway.core.turns import pause
from gateway.policy.hosts import breadcrumb_host, host_of, normalize_suffix, within

# Quoted phrases are matched only so that a `site:` inside one is passed over.
_SITE = re.compile(
    r'"[^"]*"|(?<![^\s(])(?:OR )?(?P<negated>-|NOT )?site:(?:https?://)?'
    r'(?P<domain>[^\s()"/]+)(?P<path>[^\s()"*?#]*)[^\s()"]*(?: OR\b)?'
)
_EMPTY_GROUP = re.compile(r"\(\s*\)")


class Site(Struct, frozen=True):
    domain: str
    path: str

    def holds(self, link: str) -> bool:
        pause()
        if not within(host_of(link) or "", self.domain):
            return False
        return not self.path or ada_url.URL(link).pathname.lower().startswith(self.path)


class Sites(Struct, frozen=True):
    words: str
    """The query without the operators."""
    wanted: tuple[Site, ...] = ()
    unwanted: tuple[Site, ...] = ()

    @classmethod
    def of(cls, query: str) -> Sites:
        if "site:" not in query:
            return cls(query)
        wanted: list[Site] = []
        unwanted: list[Site] = []

        def take(match: re.Match[str]) -> str:
            with suppress(ValueError):
                domain = normalize_suffix((match["domain"] or "").lstrip("*."))
                path = ada_url.URL(f"http://{domain}{match['path']}").pathname
                site = Site(domain, path.lower().rstrip("/"))
                (unwanted if match["negated"] else wanted).append(site)
                # Domain lists take no path, so the path's words stay in the query as a hint.
                return "" if match["negated"] else match["path"].replace("/", " ")
            return match[0]

        words = " ".join(_EMPTY_GROUP.sub("", _SITE.sub(take, query)).split())
        words = words or " ".join(site.domain for site in wanted) or query
        return cls(words, tuple(wanted), tuple(unwanted))

    @property
    def include(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(site.domain for site in self.wanted))

    @property
    def exclude(self) -> tuple[str, ...]:
        return tuple(site.domain for site in self.unwanted if not site.path)

    def admit(self, row: Json) -> bool:
        link = row["link"]
        if "/goto?" in link and (host := breadcrumb_host(row.get("displayedLink"))):
            # Only Google gives opaque links, and it has already applied any path.
            wanted = not self.wanted or any(within(host, domain) for domain in self.include)
            return wanted and not any(within(host, domain) for domain in self.exclude)
        if any(site.holds(link) for site in self.unwanted):
            return False
        return not self.wanted or any(site.holds(link) for site in self.wanted)
