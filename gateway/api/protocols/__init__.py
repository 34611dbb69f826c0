"""The registry. A protocol is a module of this package that defines `PROTOCOL`."""

from gateway.api.protocols import (
    answer,
    brave,
    exa,
    firecrawl,
    mcp,
    openwebui,
    perplexity,
    searxng,
    serper,
    tavily,
)

_MODULES = (serper, tavily, exa, brave, searxng, firecrawl, perplexity, openwebui, answer, mcp)
PROTOCOLS = tuple(module.PROTOCOL for module in _MODULES)
