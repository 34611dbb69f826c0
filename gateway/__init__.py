"""serpgate: a reverse proxy that enforces search policy for AI agents."""

__version__ = "0.2.0"
