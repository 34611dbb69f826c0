"""A redirect that a page asks for by a `Refresh` header, or by the meta element for one."""

import re

import ada_url

from gateway.policy.hosts import MAX_LINK
from gateway.reader.values import Redirect

MAX_REFRESH_SECONDS = 10
_REFRESH = re.compile(r"\s*([0-9]{1,9})[0-9.]*+[\s;,]++(?:url\s*=\s*)?(.+)", re.IGNORECASE)


def redirect_by(refresh: str, url: str) -> Redirect | None:
    """Return None if it only reloads the page, comes late, or names no URL."""
    found = _REFRESH.match(refresh[:MAX_LINK])
    if not found or int(found[1]) > MAX_REFRESH_SECONDS:
        return None
    try:
        target = ada_url.join_url(url, found[2].strip().strip("'\""))
    except ValueError:
        return None
    is_elsewhere = target.startswith(("http:", "https:")) and target.partition("#")[0] != url
    return Redirect(target) if is_elsewhere else None
