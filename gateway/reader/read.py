"""One read, and the verdict on each URL that it comes to, before anything is sent there."""

from functools import partial

from gateway.core.endpoints import RESOLVE
from gateway.core.errors import GatewayError
from gateway.core.turns import SMALL_BYTES, in_turns
from gateway.policy.addresses import points_inward
from gateway.policy.decisions import Decisions
from gateway.policy.hosts import host_of
from gateway.policy.policy import EndpointPolicy
from gateway.policy.verdict import INWARD, OPAQUE, Verdict
from gateway.request import Request
from gateway.steps import Step
from gateway.upstream.resolver import Resolver, Wait

_MAX_URL = 8192


class UrlRefused(GatewayError):
    def __init__(self, url: str, verdict: Verdict) -> None:
        # The rule is for the audit log. A caller learns only what it can do something about.
        if verdict.reason == INWARD:
            super().__init__(403, "address_denied", "url is not on the public internet")
        elif verdict.host:
            super().__init__(403, "policy_denied", "url is not a source that the policy allows")
        else:
            super().__init__(403, "policy_denied", f"url cannot be checked: {verdict.reason}")
        self.url = url


class Read:
    """A step that has something fetch a URL. Its checks raise UrlRefused."""

    def __init__(self, request: Request, step: Step, url: str, policy: EndpointPolicy) -> None:
        self.request = request
        self.step = step
        self.policy = policy
        self.verdicts: dict[str, Verdict] = {}
        """The verdict on each URL so far."""
        self._scraper_verdicts: dict[str, Verdict] = {}
        self._url = url

    async def check_first(self) -> Verdict:
        """Judge the caller's own URL, which may yet be opaque."""
        size = SMALL_BYTES if len(self._url) > 200 else 0
        # Both verdicts are worked out now, while other requests can take their turns.
        await in_turns(partial(self._scraper_verdict, self._url), size)
        verdict = self._verdict(self._url)
        if not verdict.allowed and verdict is not OPAQUE:
            raise self.refusal(self._url, verdict)
        return verdict

    async def real_url(self, resolver: Resolver) -> str:
        """Judge the caller's URL, once an upstream has had the chance to resolve an opaque one."""
        url, upstreams = self._url, self.request.routes[RESOLVE].upstreams
        if await self.check_first() is OPAQUE and upstreams:
            real = await resolver.resolve(upstreams[0], [url], self.request, self.step, Wait.LONG)
            url = real.get(url, url)
        self.check_hop(url)
        return url

    def check_hop(self, url: str) -> bool:
        """Return False for an opaque link, which the reader may follow but not read."""
        verdict = self._verdict(url)
        followed = self.request.routes[self.step.endpoint].reader_at is not None
        if verdict is OPAQUE and followed and not self.policy.pages.denial(host_of(url) or ""):
            return False
        if not verdict.allowed:
            raise self.refusal(url, verdict)
        return True

    def suits_scraper(self, url: str) -> bool:
        return self._scraper_verdict(url).allowed

    def check_for_scraper(self, url: str) -> None:
        if not (verdict := self._scraper_verdict(url)).allowed:
            raise self.refusal(url, verdict)

    def refusal(self, url: str, verdict: Verdict) -> UrlRefused:
        """Record a refusal in the step, and return the error for it."""
        self.step.decisions.append(Decisions.on_url(url, verdict))
        self.step.outcome = (error := UrlRefused(url, verdict)).code
        return error

    def _verdict(self, url: str) -> Verdict:
        if url not in self.verdicts:
            too_long = Verdict(False, f"it is longer than {_MAX_URL} characters")
            self.verdicts[url] = (
                too_long if len(url) > _MAX_URL else self.policy.pages.to_fetch(url)
            )
        return self.verdicts[url]

    def _scraper_verdict(self, url: str) -> Verdict:
        if not (verdict := self._verdict(url)).allowed:
            return verdict
        # A scraper may supply a missing scheme.
        if points_inward(url if "://" in url else f"http://{url.strip()}"):
            return Verdict(False, INWARD, host_of(url))
        if self.policy.needs_source and url not in self._scraper_verdicts:
            self._scraper_verdicts[url] = self.policy.pages.to_fetch(url, by_scraper=True)
        return self._scraper_verdicts.get(url, verdict)
