"""One GET, to exactly the address that the guard has checked."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from ipaddress import ip_address
from urllib.parse import quote

import ada_url
import httpx

from gateway.config.schema import ReaderTable
from gateway.policy.addresses import Address, literal_address, points_inward
from gateway.reader.failures import address_denied, unreadable
from gateway.reader.guard import admits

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

    async def addresses(self, url: ada_url.URL, settings: ReaderTable) -> list[Address]:
        """Where it may be fetched from. None at all if that is for a proxy to say."""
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
        # One bad answer refuses them all: a name that gives both kinds is up to something.
        for address in found:
            admitted = partial(admits, address, settings.allow_networks)
            if not (admitted(own=False) and admitted(own=_is_own(address))):
                raise address_denied("url is not on the public internet")
        return found[:_MAX_ADDRESSES]

    @asynccontextmanager
    async def get(
        self, url: ada_url.URL, addresses: list[Address], settings: ReaderTable
    ) -> AsyncIterator[httpx.Response]:
        """The transport lives for one call, so that no connection is lent to another name."""
        loop = asyncio.get_running_loop()
        self._tls = self._tls or loop.run_in_executor(self._threads, httpx.create_ssl_context)
        tls = await asyncio.shield(self._tls)
        async with httpx.AsyncHTTPTransport(tls, proxy=settings.proxy_url) as transport:
            try:
                response = await self._connect(transport, url, addresses, settings)
                try:
                    yield response
                finally:
                    await response.aclose()
            except httpx.HTTPError, httpx.InvalidURL, OSError:
                raise unreadable("broke off, or is not valid HTTP") from None

    async def _connect(
        self,
        transport: httpx.AsyncHTTPTransport,
        url: ada_url.URL,
        addresses: list[Address],
        settings: ReaderTable,
    ) -> httpx.Response:
        name = url.hostname.removesuffix(".").strip("[]")
        headers = {"host": url.host, "user-agent": settings.user_agent, "accept": _ACCEPT}
        headers |= {"accept-encoding": "gzip", "connection": "close"}
        extensions = {"sni_hostname": name, "timeout": {"connect": CONNECT_SECONDS}}
        # Built from the parts of the one parse, which httpx is not left to read again.
        path = quote(url.pathname + url.search, safe="%/?:@!$&'()*+,;=[]").encode()
        scheme, port, why = url.protocol.removesuffix(":"), int(url.port or 0) or None, ""
        for host in [name] if settings.proxy_url else map(str, addresses):
            target = httpx.URL(scheme=scheme, host=host, port=port, raw_path=path)
            try:
                request = httpx.Request("GET", target, headers=headers, extensions=extensions)
                return await transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise unreadable("has a certificate that cannot be trusted") from None
                why = "through the proxy" if settings.proxy_url else "at its address"
        raise unreadable(f"cannot be reached {why}")

    async def _look_up(self, host: str) -> list[Address]:
        lookup = self._threads.submit(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        try:
            answers = await asyncio.wait_for(asyncio.wrap_future(lookup), CONNECT_SECONDS)
        except OSError, UnicodeError:
            raise unreadable("has a name that cannot be found") from None
        return list({ip_address(answer[4][0]): None for answer in answers})


def check_port(url: ada_url.URL, settings: ReaderTable) -> None:
    if int(url.port or (443 if url.protocol == "https:" else 80)) not in settings.ports:
        raise address_denied("url has a port that is not in reader.ports")


def _is_own(address: Address) -> bool:
    """Connecting a UDP socket sends nothing. It only asks which address a packet would leave by."""
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    if not address.is_loopback:
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((str(address), 9))
            return ip_address(probe.getsockname()[0]) == address
    return address.is_loopback
