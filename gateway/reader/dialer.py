"""The address guard, and one GET to exactly the address that it has checked."""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import quote

import ada_url
import httpx

from gateway.config.schema import ReaderTable
from gateway.outbound.inflate import ACCEPT_ENCODING
from gateway.policy.addresses import Address, is_public, literal_address, points_inward
from gateway.reader.failures import address_denied

CONNECT_SECONDS = 3
_MAX_ADDRESSES = 3
# A name server can be made to answer slowly, and must not use up the loop's own threads.
_LOOKUP_THREADS = 32
_ACCEPT = (
    "text/html, text/markdown, application/pdf, text/plain;q=0.9, application/json;q=0.9, */*;q=0.1"
)


class Dialer:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_LOOKUP_THREADS, "reader")
        self._tls: asyncio.Future[ssl.SSLContext] | None = None

    async def _addresses(self, url: ada_url.URL, settings: ReaderTable) -> list[Address]:
        """Return the checked addresses to try, or none if a proxy is to resolve the name."""
        check_port(url, settings)
        host = url.hostname.removesuffix(".")
        if known := literal_address(host) or settings.hosts.get(host):
            found = [known]
        elif settings.proxy_url:
            if points_inward(url.href) and not settings.allow_networks:
                raise address_denied("url is not on the public internet")
            return []
        else:
            found = await self._look_up(host)
        # One private answer refuses the name, since mixed answers are how DNS rebinding works.
        for address in found:
            admitted = partial(admits, address, settings.allow_networks)
            if not (admitted(own=False) and admitted(own=_is_own(address))):
                raise address_denied("url is not on the public internet")
        return found[:_MAX_ADDRESSES]

    async def get(self, url: ada_url.URL, settings: ReaderTable, cookie: str) -> httpx.Response:
        """Raises PageError or httpx.RequestError. A ConnectError completes "the page ..."."""
        addresses, loop = await self._addresses(url, settings), asyncio.get_running_loop()
        self._tls = self._tls or loop.run_in_executor(self._threads, httpx.create_ssl_context)
        # Each call has a transport of its own, so that no connection is lent to another name.
        transport = httpx.AsyncHTTPTransport(
            await asyncio.shield(self._tls), proxy=settings.proxy_url
        )
        name = url.hostname.removesuffix(".").strip("[]")
        headers = {"host": url.host, "user-agent": settings.user_agent, "accept": _ACCEPT}
        headers |= {"accept-encoding": ACCEPT_ENCODING, "connection": "close"}
        headers |= {"cookie": cookie} if cookie else {}
        extensions = {"sni_hostname": name, "timeout": {"connect": CONNECT_SECONDS}}
        # Built from the parts of the one parse, which httpx is not left to read again.
        path = quote(url.pathname + url.search, safe="%/?:@!$&'()*+,;=[]").encode()
        scheme, port = url.protocol.removesuffix(":"), int(url.port or 0) or None
        for host in [name] if settings.proxy_url else map(str, addresses):
            try:
                target = httpx.URL(scheme=scheme, host=host, port=port, raw_path=path)
                request = httpx.Request("GET", target, headers=headers, extensions=extensions)
                return await transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise httpx.ConnectError("has a certificate that cannot be trusted") from None
            except httpx.InvalidURL, OSError:
                raise httpx.ReadError("") from None
        why = "through the proxy" if settings.proxy_url else "at its address"
        raise httpx.ConnectError(f"cannot be reached {why}")

    async def _look_up(self, host: str) -> list[Address]:
        lookup = self._threads.submit(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        try:
            answers = await asyncio.wait_for(asyncio.wrap_future(lookup), CONNECT_SECONDS)
        except OSError, UnicodeError:
            raise httpx.ConnectError("has a name that cannot be found") from None
        return list({ip_address(answer[4][0]): None for answer in answers})


def admits(address: Address, allowed: Sequence[IPv4Network | IPv6Network], *, own: bool) -> bool:
    """Say whether the reader may connect to an address. `own` means it is this machine's."""
    networks = [network for network in allowed if address in network]
    if own or address.is_loopback or address.is_unspecified:
        # Opening an intranet does not open the gateway's own listeners.
        return any(network.is_loopback or network.num_addresses == 1 for network in networks)
    return bool(networks) or is_public(address)


def check_port(url: ada_url.URL, settings: ReaderTable) -> None:
    if int(url.port or (443 if url.protocol == "https:" else 80)) not in settings.ports:
        raise address_denied("url has a port that is not in reader.ports")


def _is_own(address: Address) -> bool:
    """Say whether an address is this machine's. Connecting a UDP socket sends nothing."""
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    if not address.is_loopback:
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((str(address), 9))
            return ip_address(probe.getsockname()[0]) == address
    return address.is_loopback
