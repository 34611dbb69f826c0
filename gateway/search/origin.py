"""Saying where a result came from."""

from collections.abc import Sequence

from gateway.config.routes import Reply, Route
from gateway.policy.policy import EndpointPolicy
from gateway.query import Query
from gateway.result import Origin
from gateway.upstream.router import Failed


def origin_of(
    query: Query, replies: Sequence[Reply], policy: EndpointPolicy, route: Route, failed: Failed
) -> Origin:
    providers = list({reply.upstream.provider.name: None for reply in replies})
    ignored = [feature for reply in replies for feature in reply.exchange.ignored]
    changed = policy.restricted or policy.max_results or route.fuse or query.redacted
    return Origin(providers, not changed and providers == ["serper"], route.fuse, ignored, failed)
