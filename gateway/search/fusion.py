"""Merging several replies to one search by reciprocal rank fusion. Pure."""

from collections.abc import Hashable, Sequence
from math import fsum
from typing import Any

import ada_url

from gateway.core.endpoints import IMAGES, Endpoint, Json
from gateway.core.turns import pause
from gateway.policy.hosts import host_of
from gateway.upstream.replies import credits_of

K = 60


def fuse(replies: Sequence[Json], endpoint: Endpoint) -> Json:
    """Merge replies. Earlier ones win ties, and supply a shared row's text and the other blocks."""
    assert endpoint.rows
    rows: dict[Hashable, Any] = {}
    shares: dict[Hashable, list[float]] = {}
    fused: Json = {}
    for reply in replies:
        unique: dict[Hashable, Any] = {}
        for row in reply.get(endpoint.rows, ()):
            pause()
            unique.setdefault(_identity(row, endpoint), row)
        for rank, (identity, row) in enumerate(unique.items(), 1):
            pause()
            rows.setdefault(identity, row)
            shares.setdefault(identity, []).append(1 / (K + rank))
        for name, block in reply.items():
            fused.setdefault(name, block)

    # fsum gives equal ranks an equal score in any order, and the sort is stable.
    ranked = fused[endpoint.rows] = list[Any]()
    for position, identity in enumerate(sorted(rows, key=lambda key: -fsum(shares[key])), 1):
        pause()
        row = rows[identity]
        ranked.append({**row, "position": position} if isinstance(row, dict) else row)
    fused["credits"] = sum(credits_of(reply, endpoint) for reply in replies)
    return fused


def _identity(row: Any, endpoint: Endpoint) -> Hashable:
    if not isinstance(row, dict) or not host_of(row.get("link")):
        return repr({**row, "position": 0} if isinstance(row, dict) else row)
    page = normalize_url(row["link"])
    return (page, repr(row.get("imageUrl"))) if endpoint is IMAGES else page


def normalize_url(link: str) -> str:
    """Return the WHATWG form, less the fragment and a trailing slash."""
    page, mark, query = ada_url.normalize_url(link).partition("#")[0].partition("?")
    return page.removesuffix("/") + mark + query
