"""The one place where hosts are read and normalised: from rules, links and labels."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import ada_url
import idna

# Parsers disagree about user-info, backslashes, escapes in a host and control characters.
# A link that holds one is refused, so no client can read another host out of it than we did.
_REST = r"(?:[/?#][^\\\x00-\x1f\x7f-\x9f]*)?"
_UNAMBIGUOUS_LINK = re.compile(rf"[hH][tT][tT][pP][sS]?://([^/?#@%\\\x00-\x20\x7f-\x9f]+){_REST}")
ORDINARY_NAME = r"((?:(?!xn--|-)[a-z0-9-]{1,63}+(?<!-)\.){1,3}[a-z]{2,24})"
"""A pattern for the common kind of host name, which every parser leaves as it is."""
ORDINARY_LINK = re.compile(rf"https?://{ORDINARY_NAME}{_REST}")
_HOST = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+)*|\[[0-9a-f:]+\]")
_LABEL = re.compile(r"[a-z0-9-]+")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_PUBLIC_SUFFIX = re.compile(r"(?:\.(?:com?|org|net|ac|gov|edu|ne|or)(?=\.\w\w\Z))?\.[^.]+\Z")
_MAX_NAME = 253
MAX_LINK = 32_768

_NOT_A_DOMAIN = (
    (r"\A\s*\Z", "is blank; remove it"),
    (r"\A\s|\s\Z", "has spaces around it; remove them"),
    (r"""["'`“”‘’]""", "has quotes inside the string; remove them"),
    (r"://", "is a URL; write the domain alone, like example.org"),
    (r"/", "has a path; write the domain alone, or put the rule in a list file"),
    (r"@", "has user-info; write the domain alone"),
    (r"\*", "has a wildcard; a domain covers its subdomains already"),
    (r"\A\[|:.*:", "is an IP address; rules take domain names"),
    (r":", "has a port; write the domain alone"),
    (r"_", "has an underscore, which a host name cannot hold"),
    (r"[\s,;]", "holds more than one name; give each its own entry"),
    (r"\.\.\Z", "ends in two dots; remove them"),
)


def normalize_domain(entry: str) -> str:
    """Return a rule's domain in lower-case ASCII, or raise a ValueError that says what to fix."""
    name = normalize_suffix(entry)
    if "." not in name:
        raise ValueError("is a single label; write a whole domain, or use the *_tlds keys")
    return name


def normalize_suffix(entry: str) -> str:
    """Do as `normalize_domain`, but accept a top-level domain too."""
    for pattern, problem in _NOT_A_DOMAIN:
        if re.search(pattern, entry):
            raise ValueError(problem)
    labels = [_ascii_label(label) for label in _map(entry).removesuffix(".").split(".")]
    if _NUMBER.fullmatch(labels[-1]):
        raise ValueError("is an IP address; rules take domain names")
    name = ".".join(labels)
    if len(name) > _MAX_NAME:
        raise ValueError(f"is longer than {_MAX_NAME} characters")
    return name


def _map(text: str) -> str:
    try:
        return text.lower() if text.isascii() else idna.uts46_remap(text, std3_rules=False)
    except idna.IDNAError:
        raise ValueError("is not a valid international domain name") from None


def _ascii_label(label: str) -> str:
    # idna.encode also refuses names in real use, such as emoji and `r3---x`.
    if not label:
        raise ValueError("has an empty label; remove the extra dot")
    if label.startswith("-") or label.endswith("-"):
        raise ValueError("has a label that starts or ends with a hyphen")
    if not label.isascii():
        label = "xn--" + label.encode("punycode").decode()
    if len(label) > 63:
        raise ValueError("has a label longer than 63 characters")
    if not _LABEL.fullmatch(label):
        raise ValueError("has a character that a host name cannot hold")
    if label.startswith("xn--") and not _is_punycode(label.removeprefix("xn--")):
        raise ValueError("is not valid punycode; write the name in its own script")
    return label


def _is_punycode(encoded: str) -> bool:
    try:
        decoded = encoded.encode().decode("punycode")
        return _map(decoded) == decoded and decoded.encode("punycode").decode() == encoded
    except ValueError:
        return False


def host_of(link: object) -> str | None:
    """Return the host of a well-formed http(s) link, as a browser reads it."""
    if not isinstance(link, str) or len(link) > MAX_LINK:
        return None
    if ordinary := ORDINARY_LINK.fullmatch(link):
        return ordinary[1]
    match = _UNAMBIGUOUS_LINK.fullmatch(link)
    return host_of_authority(match[1]) if match else None


def host_of_authority(authority: str) -> str | None:
    # The length check comes first: IDNA is quadratic, and the cache must stay small.
    return _parse_authority(authority) if len(authority) <= 2 * _MAX_NAME else None


@lru_cache(maxsize=1024)
def _parse_authority(authority: str) -> str | None:
    try:
        if not authority.isascii():
            _check_international(authority.partition(":")[0])
        host = ada_url.URL(f"http://{authority}/").hostname.removesuffix(".")
    except ValueError:
        return None
    return host if len(host) <= _MAX_NAME and _HOST.fullmatch(host) else None


def _check_international(name: str) -> None:
    """Raise ValueError for what parsers disagree about: unseen or new characters, and direction."""
    labels = _map(name).removesuffix(".").split(".")
    if not name.isprintable() or not all(labels) or any(x.startswith("xn--") for x in labels):
        raise ValueError(name)
    right_to_left = any(unicodedata.bidirectional(c) in ("R", "AL", "AN") for c in "".join(labels))
    for label in labels:
        idna.check_initial_combiner(label)
        idna.check_bidi(label, check_ltr=right_to_left)


def suffixes(host: str) -> Iterator[str]:
    """Yield the host, then each domain above it."""
    while host:
        yield host
        host = host.partition(".")[2]


def without_suffix(domain: str) -> str:
    """Remove the public suffix: `shop.example.com` and `shop.example.co.uk` give `shop.example`."""
    return _PUBLIC_SUFFIX.sub("", domain)


def within(host: str, domain: str) -> bool:
    return host == domain or host.endswith(f".{domain}")


_NAME = r"(?:[\w-]{1,63}\.){1,20}(?:[^\W\d_]{2,63}|xn--[\w-]{1,59})"
_NAMES = re.compile(rf"(?<![\w.-]){_NAME}(?![\w-])")
_BREADCRUMB = re.compile(rf"\s*(?:https?://)?({_NAME})\s*(?:[/›>]|\Z)", re.IGNORECASE)


def hosts_in_label(label: str) -> list[str]:
    """Return the hosts named in a label such as `Newegg.com - A-Tech`."""
    return [host for name in _NAMES.findall(label) if (host := host_of_authority(name))]


def breadcrumb_host(breadcrumb: object) -> str | None:
    """Return the host that `https://a.example › docs` starts with. `1.2K likes` has none."""
    match = _BREADCRUMB.match(breadcrumb) if isinstance(breadcrumb, str) else None
    return host_of_authority(match[1]) if match else None
