"""Unwrapping links on Google's domains that stand for a page somewhere else."""

import re
from collections.abc import Container
from urllib.parse import unquote

import ada_url
from msgspec import Struct
from pyreqwest.http import Url

# Listed, not matched by shape: a look-alike that Google does not own must not vouch for a link.
_GOOGLE_TLDS = """
    com cat ad ae al am as at az ba be bf bg bi bj bs bt by ca cd cf cg ch ci cl cm cn cv cz de
    dj dk dm dz ee es fi fm fr ga ge gg gl gm gr gy hn hr ht hu ie im iq is it je jo kg ki kz la
    li lk lt lu lv md me mg mk ml mn mu mv mw ne nl no nr nu pl pn ps pt ro rs ru rw sc se sh si
    sk sm sn so sr st td tg tl tm tn to tt vu ws
    co.ao co.bw co.ck co.cr co.id co.il co.in co.jp co.ke co.kr co.ls co.ma co.mz co.nz co.th
    co.tz co.ug co.uk co.uz co.ve co.vi co.za co.zm co.zw
    com.af com.ag com.ar com.au com.bd com.bh com.bn com.bo com.br com.bz com.co com.cu com.cy
    com.do com.ec com.eg com.et com.fj com.gh com.gi com.gt com.hk com.jm com.kh com.kw com.lb
    com.ly com.mm com.mt com.mx com.my com.na com.ng com.ni com.np com.om com.pa com.pe com.pg
    com.ph com.pk com.pr com.py com.qa com.sa com.sb com.sg com.sl com.sv com.tj com.tr com.tw
    com.ua com.uy com.vc com.vn
"""
_GOOGLE = frozenset(_GOOGLE_TLDS.split())
# On other subdomains, such as sites.google.com, anyone can publish a page at a wrapper's path.
_REDIRECTORS = frozenset({"", "www.", "images.", "maps.", "news.", "scholar.", "translate."})
_TRANSLATE = ".translate.goog"
_AMP_CACHE = ".cdn.ampproject.org"

_TARGET_PARAMETERS = {
    "/url": ("q", "url"),
    "/goto": ("q", "url"),
    "/imgres": ("imgurl", "imgrefurl"),
    "/translate": ("u",),
    "/translate_c": ("u",),
}
_AMP_VIEWER = re.compile(r"/amp/(?:s/)?(.*)", re.DOTALL)
_AMP_CACHE_PATH = re.compile(r"/(?:[a-z]+\d*/)+(.+)", re.DOTALL)
_ABSOLUTE = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


class Wrapper(Struct, frozen=True):
    targets: tuple[str, ...]
    opaque: bool = False
    """The link also has a target that only Google can decode."""
    transparent: bool = True
    """The link's host shows only the targets, so it need not be in an allow set itself."""


def is_google(host: str) -> bool:
    subdomain, found, tld = host.rpartition("google.")
    return bool(found) and tld in _GOOGLE and subdomain[-1:] in ("", ".")


def may_wrap(host: str) -> bool:
    if "goog" not in host and "ampproject" not in host:
        return False
    return is_google(host) or is_mirror(host)


def is_mirror(host: str) -> bool:
    return f".{host}".endswith((_TRANSLATE, _AMP_CACHE))


def redirect_targets(url: ada_url.URL, host: str) -> tuple[str, ...]:
    """Return the targets of a `/url` redirect, or nothing if the link is not a readable one."""
    wrapper = unwrap(url, host) if url.pathname == "/url" and is_google(host) else None
    return wrapper.targets if wrapper and wrapper.transparent and not wrapper.opaque else ()


def unwrap(url: ada_url.URL, host: str) -> Wrapper | None:
    if host.endswith(_TRANSLATE):
        return Wrapper((_translated(host.removesuffix(_TRANSLATE), url),))
    if not is_google(host):
        return Wrapper(_amp_cached(host.removesuffix(_AMP_CACHE[1:]).rstrip("."), url))

    transparent = host.rpartition("google.")[0] in _REDIRECTORS
    path = "/" + unquote(url.pathname).lstrip("/")
    if amp := _AMP_VIEWER.match(path):
        return Wrapper((f"https://{amp[1]}",), transparent=transparent)
    path = path.lower().rstrip("/")
    if path not in _TARGET_PARAMETERS:
        return None
    values = parameters(url, _TARGET_PARAMETERS[path])
    if path in ("/url", "/goto"):
        readable = tuple(value for value in values if _ABSOLUTE.match(value))
        return Wrapper(readable, len(readable) < len(values), transparent)
    return Wrapper(tuple(map(with_scheme, values)), transparent=transparent)


def parameters(url: ada_url.URL, names: Container[str]) -> list[str]:
    """Return the non-blank values of the named query parameters."""
    # parse_qs takes five times as long, and ada_url raises on an escape that is not UTF-8.
    return [value for name, value in Url(f"q:{url.search}").query_pairs if value and name in names]


def with_scheme(target: str) -> str:
    return target if _ABSOLUTE.match(target) else f"https://{target}"


def _undash(label: str) -> str:
    """Decode a host that Google fitted into one label, with `--` for `-` and `-` for `.`."""
    return "-".join(part.replace("-", ".") for part in label.split("--"))


def _translated(label: str, url: ada_url.URL) -> str:
    label = "".join(parameters(url, ["_x_tr_hp"])) + label
    encodings = ",".join(parameters(url, ["_x_tr_enc"])).split(",")
    if "1" in encodings:
        label = label.removeprefix("1-")
    international = "0" in encodings and label.startswith("0-")
    host = "xn--" + _undash(label[2:]) if international else _undash(label)
    return f"https://{host}{url.pathname}{url.search}"


def _amp_cached(label: str, url: ada_url.URL) -> tuple[str, ...]:
    cached = _AMP_CACHE_PATH.match(unquote(url.pathname))
    targets = [f"https://{cached[1]}"] if cached else []
    # A long or international name becomes a hash or punycode; the path still names it.
    if "-" in label and not label.startswith("xn--"):
        if label.startswith("0-") and label.endswith("-0"):
            label = label[2:-2]
        path = cached[1].partition("/")[2] if cached else ""
        targets.append(f"https://{_undash(label)}/{path}")
    return tuple(targets)
