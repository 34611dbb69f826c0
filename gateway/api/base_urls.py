"""Leading a vendor's client to its protocol: by the Host that it asks for, or by telling it."""

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.messages import header
from gateway.core.endpoints import HOSTS
from gateway.core.errors import GatewayError

_PREFIXES = {host: f"/{name}" for name in HOSTS.keys() - {"serper"} for host in HOSTS[name]}
_EVERYWHERE = ("/healthz", "/readyz")


class ByHost:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            host = header(scope, b"host").partition(":")[0].lower().removesuffix(".")
            if (prefix := _PREFIXES.get(host)) and scope["path"] not in _EVERYWHERE:
                root = scope.get("root_path", "")
                scope = {**scope, "path": root + prefix + scope["path"].removeprefix(root)}
        await self._app(scope, receive, send)


def wrong_base_url(*prefixes: str) -> GatewayError:
    message = f"this is another vendor's request; end the base URL with {' or '.join(prefixes)}"
    return GatewayError(400, "wrong_base_url", message)
