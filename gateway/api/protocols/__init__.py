"""The registry. A protocol is a module of this package that defines `PROTOCOL`."""

from gateway.api.protocols import mcp, openwebui, serper

PROTOCOLS = (serper.PROTOCOL, openwebui.PROTOCOL, mcp.PROTOCOL)
