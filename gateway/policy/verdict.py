"""The verdict on a link: whether it passes, and why."""

from msgspec import Struct

from gateway.core.endpoints import Endpoint
from gateway.policy.rules import Rule


class Verdict(Struct, frozen=True):
    allowed: bool
    reason: str
    host: str | None = None
    rule: Rule | None = None
    by_breadcrumb: bool = False
    """The link is opaque, and the host is the one that its row displays."""
    rank: int = 0
    """The rank is -1 for a preferred page, and 1 for a demoted one."""
    on_wrapper: bool = False
    """`host` is a wrapper's, such as an archive's, and not that of the page it stands for."""


UNRESTRICTED = "no restrictions"
MALFORMED = Verdict(False, "malformed link")
OPAQUE = Verdict(False, "opaque link")
NO_SOURCE = Verdict(False, "no source to check against the allow set")
INWARD = "private or disguised address"
UNSOURCED = Verdict(True, "no source, and no allow set")
LONG_LABEL = Verdict(False, "label too long to check")


def closed(endpoint: Endpoint) -> Verdict:
    return Verdict(False, f"the policy does not allow /{endpoint.name}")
