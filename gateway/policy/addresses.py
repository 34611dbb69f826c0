"""Checks of whether an address or a link is on the public internet."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import ada_url

from gateway.policy.hosts import ORDINARY_LINK

Address = IPv4Address | IPv6Address

PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa", ".localdomain")
# Listed here because `is_global` passes some of these, and differs between Python versions.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
        *("172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16"),
        *("198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
        # Azure's host agent.
        "168.63.129.16/32",
        # Teredo and 6to4 carry an IPv4 address inside.
        *("2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"),
    )
]
_GLOBAL_IPV6 = ip_network("2000::/3")


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_IPV6:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


def literal_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host.strip("[]"))
    return None


def points_inward(link: str) -> bool:
    """Say whether fetching a link, however it is spelt, could reach the fetcher's own network."""
    if ordinary := ORDINARY_LINK.fullmatch(link):
        return ordinary[1].endswith(PRIVATE_SUFFIXES)
    try:
        url = ada_url.URL(link, base="https://relative.invalid/")
    except ValueError:
        # Another parser may still find an address in it.
        return True
    host = url.hostname.rstrip(".")
    if url.protocol not in ("http:", "https:"):
        return url.protocol != "data:"
    if address := literal_address(host):
        disguised = not re.match(rf"https?://{re.escape(host)}(?:[:/?#]|\Z)", link, re.IGNORECASE)
        return disguised or not is_public(address)
    return "." not in host or host.endswith(PRIVATE_SUFFIXES)
