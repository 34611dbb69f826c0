"""A named policy: a chain of layers, and what they ask of each endpoint."""

from collections.abc import Sequence
from copy import replace
from functools import reduce

from msgspec import Struct

from gateway.core.endpoints import GOVERNED, Endpoint
from gateway.core.errors import denied
from gateway.policy.guard import Detector
from gateway.policy.judge import AllowSet, Judge, MediaJudge
from gateway.policy.narrowing import Narrowing
from gateway.policy.query import NO_STEERING, Steering, intersect
from gateway.policy.rules import RuleSet
from gateway.policy.verdict import closed

MAX_STEERED = 1000
"""The largest allow set that is used to steer a query. No provider takes a larger one."""


class Layer(Struct, frozen=True, eq=False):
    """One policy file. A setting that is None is left to the parent."""

    name: str
    allow: tuple[RuleSet, ...] = ()
    deny: tuple[RuleSet, ...] = ()
    prefer: tuple[RuleSet, ...] = ()
    demote: tuple[RuleSet, ...] = ()
    include_paths: tuple[str, ...] = ()
    include_domains: tuple[str, ...] = ()
    exclude_domains: tuple[str, ...] = ()
    enforced: bool = True
    endpoints: frozenset[str] = frozenset(GOVERNED)
    exempt_endpoints: frozenset[str] = frozenset()
    max_results: int | None = None
    query_operators: bool | None = None
    trust_displayed_link: bool | None = None
    max_query_shards: int | None = None
    route: tuple[str, ...] = ()
    safe_search: bool = False
    text: str = ""

    def governs(self, endpoint: Endpoint) -> bool:
        ruled = self.allow or self.deny or self.prefer or self.demote
        return bool(ruled) and endpoint.name not in self.exempt_endpoints

    def allowed_hosts(self) -> Sequence[str] | None:
        """List the allow set's hosts. Return None if it is empty or too wide to list."""
        if not 0 < sum(map(len, self.allow)) <= MAX_STEERED:
            return None
        if any(rules.any_suffix for rules in self.allow):
            return None
        listed = (host for rules in self.allow for host in rules.hosts())
        return tuple(dict.fromkeys((*self.include_domains, *listed)))


class EndpointPolicy(Struct, frozen=True):
    """The rules and settings that a policy applies to one endpoint."""

    permitted: bool
    restricted: bool
    needs_source: bool
    """An allow set is in force, so content must show where it is from."""
    pages: Judge
    media: Judge
    steering: Steering
    max_results: int | None
    trust_displayed_link: bool

    @property
    def needs_real_links(self) -> bool:
        """Whether most rows depend on resolving opaque links, which is then worth a longer wait."""
        return self.needs_source or not self.trust_displayed_link

    def narrowed(self, narrowing: Narrowing | None) -> EndpointPolicy:
        """Add a caller's own sources as one more layer, which can only refuse more."""
        if narrowing is None:
            return self
        deny = [narrowing.exclude] if narrowing.exclude else []
        allow = [AllowSet("the request", (narrowing.include,))] if narrowing.include else []
        return replace(
            self,
            restricted=True,
            needs_source=self.needs_source or bool(allow),
            pages=self.pages.narrowed(deny, allow),
            media=self.media.narrowed(deny),
            steering=self.steering.narrowed(narrowing),
        )


class Policy:
    def __init__(self, layers: Sequence[Layer], guard: Sequence[Detector] = ()) -> None:
        """`layers` runs from the root of the `extends` chain down to the policy itself."""
        self.name = layers[-1].name
        self.layers = tuple(layers)
        self.texts = {f"{layer.name}.toml": layer.text for layer in layers}
        self.guard = guard
        enforcing = [layer for layer in layers if layer.enforced]
        self.route = next((layer.route for layer in reversed(enforcing) if layer.route), ())
        self.safe_search = any(layer.safe_search for layer in enforcing)
        self.judge = _judges(layers)[0]
        """A judge with every layer's rules, whatever the layer's mode and exemptions."""
        self.enforced = self._by_endpoint(enforcing)
        self.reported: dict[Endpoint, EndpointPolicy] = {}
        """What would apply if every layer were enforced. Empty when every layer is."""
        if not all(layer.enforced for layer in layers):
            self.reported = self._by_endpoint(layers)

    def for_endpoint(self, endpoint: Endpoint) -> EndpointPolicy:
        """Return what applies to an endpoint. Raise a 403 if the policy has closed it."""
        policy = self.enforced[endpoint]
        if not policy.permitted:
            raise denied(closed(endpoint).reason)
        return policy

    def _by_endpoint(self, layers: Sequence[Layer]) -> dict[Endpoint, EndpointPolicy]:
        shared: dict[tuple[Layer, ...], tuple[Judge, Judge, Steering]] = {}
        caps = [layer.max_results for layer in layers if layer.max_results]
        policies = {}
        for endpoint in GOVERNED.values():
            governing = tuple(layer for layer in layers if layer.governs(endpoint))
            if governing not in shared:
                shared[governing] = (*_judges(governing), _steering(governing, layers))
            pages, media, steering = shared[governing]
            policies[endpoint] = EndpointPolicy(
                permitted=all(endpoint.name in layer.endpoints for layer in layers),
                restricted=bool(governing),
                needs_source=any(layer.allow for layer in governing),
                pages=pages,
                media=media,
                steering=steering if endpoint.takes_operators else NO_STEERING,
                max_results=min(caps, default=None),
                trust_displayed_link=_trusts_breadcrumbs(layers, governing),
            )
        return policies


def _judges(layers: Sequence[Layer]) -> tuple[Judge, Judge]:
    deny = [rules for layer in layers for rules in layer.deny]
    allow = [AllowSet(layer.name, layer.allow) for layer in layers if layer.allow]
    ranks = [(1, rules) for layer in layers for rules in layer.demote]
    ranks += [(-1, rules) for layer in layers for rules in layer.prefer]
    # Allowed pages keep their images on CDNs, so only deny rules apply to media.
    return Judge(deny, allow, ranks), MediaJudge(deny)


def _steering(governing: Sequence[Layer], chain: Sequence[Layer]) -> Steering:
    operators, shards = True, 1
    for layer in chain:
        operators = operators if layer.query_operators is None else layer.query_operators
        shards = layer.max_query_shards or shards
    if not operators:
        return NO_STEERING
    listed = [hosts for layer in governing if (hosts := layer.allowed_hosts())]
    inline = [layer.include_domains for layer in governing if _allows_only_inline_domains(layer)]
    deny = dict.fromkeys(domain for layer in governing for domain in layer.exclude_domains)
    paths = {host: own for layer in governing for host, own in _paths_by_host(layer).items()}
    return Steering(
        _intersect_all(listed), _intersect_all(inline), tuple(deny), shards, paths=paths
    )


def _paths_by_host(layer: Layer) -> dict[str, list[str]]:
    """Map each host that the layer allows only through `include_paths` to those paths."""
    paths: dict[str, list[str]] = {}
    for entry in layer.include_paths:
        host = entry.partition("/")[0]
        whole = any(rules.match(host, (), refusing=False) for rules in layer.allow)
        if not whole and sum(rules.reads_path(host) for rules in layer.allow) == 1:
            paths.setdefault(host, []).append(entry)
    return paths


def _allows_only_inline_domains(layer: Layer) -> bool:
    return bool(layer.include_domains) and len(layer.allow) == 1


def _intersect_all(sets: Sequence[Sequence[str]]) -> tuple[str, ...]:
    return tuple(reduce(intersect, sets)) if sets else ()


def _trusts_breadcrumbs(chain: Sequence[Layer], governing: Sequence[Layer]) -> bool:
    """Say whether a row's displayed host may stand in for its opaque link.

    By default it may under deny rules, and may not under an allow set. The setting is inherited,
    but a child cannot grant trust over a parent's rules.
    """
    setting = None
    for layer in chain:
        setting = setting if layer.trust_displayed_link is None else layer.trust_displayed_link
        if layer in governing and (setting is False or (setting is None and layer.allow)):
            return False
    return setting is not False
