"""The address guard, as a pure function. Nothing here is dialled."""

from ipaddress import IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.reader.dialer import admits

REFUSED = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16
    169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1
    240.0.0.1 255.255.255.255 :: ::1 ::ffff:8.8.8.8 ::10.0.0.1 64:ff9b::a00:1 2001::1 2002:a00:1::
    fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1
"""


@pytest.mark.parametrize("address", REFUSED.split())
def test_what_is_not_public_unicast_is_refused(address):
    assert not admits(ip_address(address), [], own=False)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1111"])
def test_a_public_address_passes_unless_it_is_this_machines(address):
    assert admits(ip_address(address), [], own=False)
    assert not admits(ip_address(address), [], own=True)


@pytest.mark.parametrize(
    ("network", "address", "own", "expected"),
    [
        ("10.20.0.0/16", "10.20.0.5", False, True),
        ("10.20.0.0/16", "10.21.0.5", False, False),
        ("10.20.0.0/16", "10.20.0.5", True, False),
        ("10.20.0.5/32", "10.20.0.5", True, True),
        ("0.0.0.0/0", "127.0.0.1", True, False),
        ("0.0.0.0/0", "0.0.0.0", False, False),
        ("127.0.0.0/8", "127.0.0.1", True, True),
    ],
)
def test_allow_networks_opens_what_it_names(network, address, own, expected):
    assert admits(ip_address(address), [ip_network(network)], own=own) is expected


@given(st.ip_addresses())
def test_it_is_never_looser_than_the_standard_library(address):
    assert not admits(address, [], own=False) or (address.is_global and not address.is_multicast)


@given(st.ip_addresses(v=4), st.sampled_from(["::", "::ffff:0:0", "64:ff9b::", "64:ff9b:1::"]))
def test_no_ipv4_address_passes_inside_an_ipv6_one(address, prefix):
    assert not admits(IPv6Address(prefix) + int(address), [], own=False)
