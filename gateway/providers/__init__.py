"""The registry of providers. Each is a module of this package that defines `PROVIDER`."""

from importlib import import_module

from gateway.providers.base import Provider

NAMES = (
    "serper",
    "serply",
    "brave",
    "tavily",
    "searxng",
    "you",
    "staan",
    "exa",
    "firecrawl",
    "kagi",
    "linkup",
    "parallel",
    "perplexity",
    "serpapi",
    "zai",
    "ollama",
    "keenable",
    "claude",
    "openai",
    "muse",
    "ddgs",
)


def provider(name: str) -> Provider:
    found: Provider = import_module(f"{__name__}.{name}").PROVIDER
    return found
