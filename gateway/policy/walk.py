"""The filter's walk over every block of a reply, known or not. It never changes its input."""

from copy import replace
from itertools import chain, islice
from typing import Any

from gateway.core.endpoints import IMAGES, Endpoint, Json
from gateway.core.turns import pause
from gateway.policy import fields
from gateway.policy.decisions import Decisions
from gateway.policy.fields import CONTAINERS, Role
from gateway.policy.google import is_google
from gateway.policy.hosts import breadcrumb_host, host_of
from gateway.policy.policy import EndpointPolicy
from gateway.policy.verdict import LONG_LABEL, NO_SOURCE, OPAQUE, UNSOURCED, Verdict
from gateway.policy.wrappers import shows_other_sites, unwrap

MAX_DEPTH = 32
"""Anything nested deeper is dropped unread."""
MAX_REFUSALS = 1000
"""How many distinct refusals are recorded for one reply. The logs show fewer than this."""

_DROPPED: Any = object()
_TEXT_AND_SOURCES = fields.TEXT_FIELDS | fields.SOURCES


class Walk:
    """One pass of the filter over one reply.

    Methods that filter a value return what is left of it, or `_DROPPED`. Their `sourced` argument
    says that an enclosing item's link has passed, and so vouches for plain text.
    """

    def __init__(self, policy: EndpointPolicy, decisions: Decisions) -> None:
        self.policy = policy
        self.judge = policy.pages.link
        self.decisions = decisions
        self.opaque: list[str] = []
        self.block = ""
        self.main_block: str | None = None
        self.refused_links = 0
        self.used_breadcrumb = False
        self.first_pass: Verdict | None = None
        self.last_refusal = NO_SOURCE
        self.linked_cache: dict[int, tuple[Json, Any]] = {}

    def blocks(self, reply: Json, endpoint: Endpoint, limit: int | None) -> Json:
        self.main_block = endpoint.rows or _first_list(reply)
        loose, blocks = self.loose_fields(reply), {}
        for name, value in reply.items():
            self.block = name
            if name == self.main_block:
                blocks[name] = self.rows(value, limit, endpoint is IMAGES)
                continue
            if type(value) not in CONTAINERS:
                kept = value if name in fields.BOOKKEEPING or name in loose else _DROPPED
            elif name == "knowledgeGraph" and type(value) is dict:
                kept = self.knowledge_graph(value)
            else:
                kept = self.member(name, value, name in fields.PROMPT_BLOCKS, 0)
            if kept is not _DROPPED:
                blocks[name] = kept
        return blocks

    def loose_fields(self, reply: Json) -> Json:
        """Filter the unknown top-level scalars together, as one item."""
        loose = {
            name: value
            for name, value in reply.items()
            if type(value) not in CONTAINERS and name not in fields.BOOKKEEPING
        }
        kept = self.item(loose, False, 0) if loose else _DROPPED
        return {} if kept is _DROPPED else kept

    def rows(self, rows: list[Any], limit: int | None, images: bool) -> list[Any]:
        """Filter, rank and cut the main list, and record a verdict for each row."""
        kept, decisions, sourced = [], self.decisions, self.block in fields.PROMPT_BLOCKS
        for row in rows:
            pause()
            self.first_pass, self.last_refusal = None, NO_SOURCE
            if type(row) is not dict:
                link, title, passed = row, None, row if self.passes(row) else _DROPPED
            else:
                link, title = row.get("link") or row.get("website"), row.get("title")
                shown = not images or "imageUrl" not in row or self.media_passes(row["imageUrl"])
                passed = self.item(row, sourced, 1) if shown else _DROPPED

            if passed is not _DROPPED:
                kept.append(passed)
                decisions.rows.append((link, title, self.first_pass or UNSOURCED))
            else:
                decisions.rows.append((link, title, self.last_refusal))
                decisions.unresolved += self.last_refusal is OPAQUE
        decisions.filtered = len(rows) - len(kept) - decisions.unresolved
        if self.policy.pages.ranks:
            kept = decisions.ranked(kept)
        passing, kept = len(kept), kept[:limit][: self.policy.max_results]
        decisions.delivered, decisions.cut = len(kept), passing - len(kept)
        if self.used_breadcrumb:
            passed = (verdict for _, _, verdict in decisions.rows if verdict.allowed)
            decisions.by_breadcrumb = sum(v.by_breadcrumb for v in islice(passed, len(kept)))
        return kept

    def knowledge_graph(self, graph: Json) -> Any:
        # The description comes from one site, and the entity belongs to another.
        if "descriptionLink" in graph and not self.passes(graph["descriptionLink"]):
            graph = {k: v for k, v in graph.items() if k not in fields.FROM_DESCRIPTION_LINK}
        return self.item(graph, False, 1)

    def item(self, item: Json, sourced: bool, depth: int) -> Any:
        """Filter an object. It is dropped whole if the link that is its source is refused."""
        if "website" in item and not self.passes(item["website"], item):
            return _DROPPED
        if "link" in item:
            # Most links pass, and asking the judge directly saves them a call.
            if (verdict := self.judge(item["link"])).allowed:
                self.first_pass = self.first_pass or verdict
            elif not self.passes(item["link"], item):
                return _DROPPED
            if self.block == "shopping" and _is_google_page(item["link"]):
                # Google's page for an offer does not say whose offer it is.
                if self.policy.needs_source:
                    return self.refuse(NO_SOURCE)
                if denial := self.denied_label(item):
                    return self.refuse(denial)
        elif "website" not in item:
            if fields.is_prompt(item, self.block):
                return item
            links = () if fields.TEXT_FIELDS.issuperset(item) else tuple(fields.own_links(item))
            for link in links:
                if not self.passes(link, item):
                    return _DROPPED
            if not links and not sourced:
                return self.unsourced(item, depth)
        return self.members(item, True, depth)

    def unsourced(self, item: Json, depth: int) -> Any:
        """Filter an object with no link of its own. Links nested in it count as its sources."""
        if denial := self.denied_label(item):
            return self.refuse(denial)
        refused_before = self.refused_links
        kept = self.members(item, False, depth)
        if self.refused_links > refused_before:
            return _DROPPED if self.block == self.main_block else self.linked_parts(kept)
        if self.policy.needs_source and self.linked_parts(kept) is _DROPPED:
            return self.refuse(NO_SOURCE)
        return kept

    def linked_parts(self, value: Any) -> Any:
        """Reduce a filtered value to the items that have a link of their own."""
        pause()
        if type(value) is list:
            return [
                part for part in map(self.linked_parts, value) if part is not _DROPPED
            ] or _DROPPED
        if type(value) is not dict:
            return _DROPPED
        # Cached, since every enclosing object asks again. Entries hold the value, to keep its id.
        if id(value) not in self.linked_cache:
            parts: Any = value
            if not any(fields.own_links(value)):
                members = ((name, self.linked_parts(member)) for name, member in value.items())
                parts = {name: part for name, part in members if part is not _DROPPED} or _DROPPED
                self.linked_cache[id(parts)] = parts, parts
            self.linked_cache[id(value)] = value, parts
        return self.linked_cache[id(value)][1]

    def denied_label(self, item: Json) -> Verdict | None:
        if not self.policy.restricted:
            return None
        if fields.has_long_label(item):
            return LONG_LABEL
        by_host = map(self.policy.pages.denial, fields.labelled_hosts(item))
        by_name = map(self.policy.pages.denial_of_name, fields.labelled_names(item))
        return next(filter(None, chain(by_host, by_name)), None)

    def members(self, item: Json, sourced: bool, depth: int, all_links: bool = False) -> Json:
        """Filter an object's fields. `all_links` says that `link` and `website` are unjudged."""
        kept = item
        skipped = fields.TEXT_FIELDS if all_links else _TEXT_AND_SOURCES
        for name, value in item.items():
            if name in skipped and type(value) not in CONTAINERS:
                continue
            new = self.member(name, value, sourced, depth)
            if new is not value:
                kept = dict(item) if kept is item else kept
                if new is _DROPPED:
                    del kept[name]
                else:
                    kept[name] = new
        return kept

    def member(self, name: str, value: Any, sourced: bool, depth: int) -> Any:
        pause()
        if sourced and name in fields.BAGS and type(value) is dict and depth < MAX_DEPTH:
            return self.members(value, True, depth + 1, all_links=True)
        if (role := fields.role_of(name)) is Role.KEYED_BY_URL:
            return self.value(Role.UNKNOWN, value, True, depth) if self.passes(name) else _DROPPED
        return self.value(role, value, sourced, depth)

    def value(self, role: Role, value: Any, sourced: bool, depth: int) -> Any:
        if fields.is_link(role, value) and not self.passes(value):
            return _DROPPED
        if type(value) not in CONTAINERS:
            return _DROPPED if role is Role.MEDIA and not self.media_passes(value) else value
        if depth >= MAX_DEPTH:
            return _DROPPED
        if type(value) is dict:
            return self.item(value, sourced, depth + 1)
        return self.entries(role, value, sourced, depth + 1)

    def entries(self, role: Role, entries: list[Any], sourced: bool, depth: int) -> list[Any]:
        # In a block of bare values, nothing but a link can show a source.
        links_only = depth == 1 and not sourced and self.policy.needs_source
        kept = []
        for entry in entries:
            pause()
            if type(entry) is dict:
                entry = self.item(entry, sourced, depth + 1)
            elif links_only and not fields.is_link(role, entry):
                continue
            else:
                entry = self.value(role, entry, sourced, depth)
            if entry is not _DROPPED:
                kept.append(entry)
        return kept

    def passes(self, link: Any, item: Json | None = None) -> bool:
        verdict = self.judge(link)
        if verdict is OPAQUE:
            verdict = self.by_breadcrumb(link, item or {})
        if verdict.allowed:
            self.first_pass = self.first_pass or verdict
            return True
        pause()
        self.refused_links += 1
        self.refuse(verdict)
        return False

    def passes_in_text(self, link: str, is_image: bool) -> bool:
        """Judge a link in a page's text. These are never resolved, so none goes in `opaque`."""
        pause()
        return self.media_passes(link) if is_image else self.accepts(self.judge(link))

    def by_breadcrumb(self, link: str, item: Json) -> Verdict:
        """Judge an opaque link by the host that its item displays, or queue it to be resolved."""
        host = breadcrumb_host(item.get("displayedLink"))
        verdict = self.policy.pages.host(host) if host else None
        if host and verdict:
            if not verdict.allowed:
                return verdict
            if self.policy.trust_displayed_link and not shows_other_sites(host):
                self.used_breadcrumb = True
                return replace(verdict, by_breadcrumb=True)
        self.opaque.append(link)
        return OPAQUE

    def media_passes(self, media: object) -> bool:
        return self.accepts(self.policy.media.link(media))

    def accepts(self, verdict: Verdict) -> bool:
        if not verdict.allowed:
            self.refuse(verdict)
        return verdict.allowed

    def refuse(self, verdict: Verdict) -> Any:
        self.last_refusal = verdict
        if len(self.decisions.refusals) < MAX_REFUSALS:
            self.decisions.refusals[verdict] = None
        return _DROPPED


def _is_google_page(link: Any) -> bool:
    host = host_of(link)
    return host is not None and is_google(host) and unwrap(link, host) is None


def _first_list(reply: Json) -> str | None:
    """Name the main list of a reply whose endpoint does not define one."""
    lists = [name for name, value in reply.items() if type(value) is list]
    return "organic" if "organic" in lists else next(iter(lists), None)
