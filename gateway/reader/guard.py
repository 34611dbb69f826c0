"""The address guard: where the reader may connect. Pure."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network

from gateway.policy.addresses import Address, is_public

Network = IPv4Network | IPv6Network


def admits(address: Address, allowed: Sequence[Network], *, own: bool) -> bool:
    """`own` says that the address is one of this machine's."""
    networks = [network for network in allowed if address in network]
    if own or address.is_loopback or address.is_unspecified:
        # Opening an intranet does not open the gateway's own listeners.
        return any(network.is_loopback or network.num_addresses == 1 for network in networks)
    return bool(networks) or is_public(address)
