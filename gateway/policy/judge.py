"""Judging one link against a policy's rules."""

from collections.abc import Sequence
from copy import replace
from typing import Self

from msgspec import Struct

from gateway.core.turns import pause
from gateway.policy.addresses import points_inward
from gateway.policy.google import Wrapper
from gateway.policy.hosts import MAX_LINK, host_of
from gateway.policy.rules import RuleSet, path_readings
from gateway.policy.verdict import INWARD, MALFORMED, OPAQUE, UNRESTRICTED, Verdict
from gateway.policy.wrappers import MAX_EMBEDDED, embedded_links, may_wrap, unwrap

MAX_WRAPPING = 3
_REMEMBERED_HOSTS = 10_000
_LONGEST_ORIGIN = 300
_NO_TARGET = "stands for a page that it does not name"
_INLINE_IMAGE = Verdict(True, "inline image")


class AllowSet(Struct, frozen=True):
    """The rules from all of one policy's `include_*` keys. A page must match one of them."""

    policy: str
    rule_sets: tuple[RuleSet, ...]


class Judge:
    """A judge of links. To pass, a page must be in no deny set and in every allow set."""

    def __init__(
        self,
        deny: Sequence[RuleSet],
        allow: Sequence[AllowSet] = (),
        ranks: Sequence[tuple[int, RuleSet]] = (),
    ) -> None:
        """The first of `ranks` that covers an allowed page gives it its rank."""
        self.ranks = ranks
        self.has_rules = bool(deny or allow)
        """Whether any rule could refuse a source."""
        self._deny = deny
        self._allow = allow
        rule_sets = [*deny, *(rules for each in allow for rules in each.rule_sets)]
        rule_sets += (rules for _, rules in ranks)
        self._with_paths = [rules for rules in rule_sets if rules.patterns or rules.exceptions]
        self._unrestricted = not rule_sets
        self._by_origin: dict[str, Verdict] = {}

    def narrowed(self, deny: Sequence[RuleSet], allow: Sequence[AllowSet] = ()) -> Self:
        """Return a judge with more rules. It shares this one's lists and does not copy them."""
        return type(self)([*self._deny, *deny], [*self._allow, *allow], self.ranks)

    def link(self, link: object, depth: int = 0) -> Verdict:
        # Most links share their site's verdict, so the path is only checked for odd characters.
        if type(link) is str and len(link) <= MAX_LINK and "\\" not in link and link.isprintable():
            origin = link[: link.find("/", 8) + 1]
            if verdict := self._by_origin.get(origin) or self._judge_origin(origin):
                return verdict
        return self._judge_page(link, depth)

    def host(self, host: str) -> Verdict | None:
        """Return the verdict on every page of a host, or None if it depends on the page."""
        return None if self._with_paths and self._reads_path(host) else self.decide(host)

    def denies_every_page(self, host: str) -> bool:
        """Say whether a rule denies the whole host, even though other rules depend on the path."""
        denies = (
            rules
            for rules in self._deny
            if not rules.exceptions or not rules.exceptions.reads_path(host)
        )
        return any(rules.match(host, (), refusing=True) for rules in denies)

    def to_fetch(self, link: str, *, by_scraper: bool = False) -> Verdict:
        """Judge a URL that is about to be fetched.

        Any host may be a proxy, so every URL inside it is checked against the deny sets. A scraper
        follows redirects unseen, so with `by_scraper` they must be in the allow sets too.
        """
        verdict, strict = self.link(link), by_scraper and bool(self._allow)
        if not (verdict.allowed and (self._deny or strict)):
            return verdict
        if (inside := embedded_links(link)) is None:
            return Verdict(False, f"it holds more than {MAX_EMBEDDED} other URLs")
        judge = self if strict else Judge(self._deny)
        for each in map(judge.link, inside):
            if not each.allowed and (each.host if strict else each.rule):
                return each
        return verdict

    def denial_of_name(self, name: str) -> Verdict | None:
        """Return any denial of a site named without its suffix, such as `bestbuy`."""
        domains = (domain for rules in self._deny for domain in rules.domains_named(name))
        return next(filter(None, map(self.denial, domains)), None)

    def decide(self, host: str, paths: tuple[str, ...] = ()) -> Verdict:
        # Deny goes first, so that a broad allow cannot reopen a blocked subdomain.
        if denial := self.denial(host, paths):
            return denial
        verdict = Verdict(True, "no rule denies it", host)
        for allow in self._allow:
            matches = (rules.match(host, paths, refusing=False) for rules in allow.rule_sets)
            if not (rule := next(filter(None, matches), None)):
                return Verdict(False, f"not in the allow set of {allow.policy}", host)
            verdict = Verdict(True, f"allowed by {rule}", host, rule)
        for rank, rules in self.ranks:
            if rule := rules.match(host, paths, refusing=False):
                moved = f"{'demoted' if rank > 0 else 'preferred'} by {rule}"
                return replace(verdict, reason=f"{verdict.reason}; {moved}", rank=rank)
        return verdict

    def denial(self, host: str, paths: tuple[str, ...] = ()) -> Verdict | None:
        for rules in self._deny:
            if rule := rules.match(host, paths, refusing=True):
                return Verdict(False, f"denied by {rule}", host, rule)
        return None

    def _reads_path(self, host: str) -> bool:
        return any(rules.reads_path(host) for rules in self._with_paths)

    def _judge_origin(self, origin: str) -> Verdict | None:
        """Return and cache the verdict that all links with this origin share, if there is one."""
        pause()
        if len(origin) > _LONGEST_ORIGIN or (host := host_of(origin)) is None:
            return None
        if may_wrap(host):
            return None
        verdict = Verdict(True, UNRESTRICTED, host) if self._unrestricted else self.host(host)
        if verdict:
            if len(self._by_origin) >= _REMEMBERED_HOSTS:
                self._by_origin.clear()
            self._by_origin[origin] = verdict
        return verdict

    def _judge_page(self, link: object, depth: int) -> Verdict:
        pause()
        if self._unrestricted:
            # Record the host anyway, so that the history can be replayed under another policy.
            found = _HOST_FINDER.link(link)
            return Verdict(True, UNRESTRICTED, found.host if found.allowed else None)
        if type(link) is not str or (host := host_of(link)) is None:
            return MALFORMED
        if may_wrap(host) and (wrapper := unwrap(link, host)):
            return self._judge_wrapper(wrapper, link, host, depth)
        return self.host(host) or self.decide(host, path_readings(link))

    def _judge_wrapper(self, wrapper: Wrapper, link: str, host: str, depth: int) -> Verdict:
        if depth == MAX_WRAPPING:
            return Verdict(False, f"wrapped more than {MAX_WRAPPING} deep", host)
        verdicts = [self.link(target, depth + 1) for target in wrapper.targets]
        if wrapper.opaque:
            verdicts.append(OPAQUE)
        paths = path_readings(link) if self._reads_path(host) else ()
        if own := self.denial(host, paths) if wrapper.transparent else self.decide(host, paths):
            verdicts.append(replace(own, on_wrapper=True))
        refusals = (verdict for verdict in verdicts if not verdict.allowed)
        return next(refusals, verdicts[0] if wrapper.targets else Verdict(False, _NO_TARGET, host))


class MediaJudge(Judge):
    """A judge of images and video. Clients fetch those unasked, so private addresses never pass."""

    def _judge_origin(self, origin: str) -> Verdict | None:
        return None if points_inward(origin) else super()._judge_origin(origin)

    def _judge_page(self, link: object, depth: int) -> Verdict:
        if isinstance(link, str):
            if link[:11].lower() == "data:image/":
                return _INLINE_IMAGE
            if len(link) > MAX_LINK:
                return MALFORMED
            if points_inward(link):
                return Verdict(False, INWARD, host_of(link))
        return super()._judge_page(link, depth)


_HOST_FINDER = Judge([RuleSet("")])
