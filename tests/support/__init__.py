"""Real parts on loopback: a gateway, a scriptable upstream, Redis."""

import asyncio
import atexit
import json
import os
import socket
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"no recorded data in {DATA}")


def toml(value):
    """A string, number or list, as TOML."""
    return json.dumps(value, ensure_ascii=False)


def reserved_port():
    """A port for a server that cannot choose its own. Nothing listens on it until that one does.

    Linux hands a bound port to no one else, yet lets a server that sets SO_REUSEADDR take it.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    atexit.register(holder.close) if sys.platform == "linux" else holder.close()
    return port


async def until(condition, seconds=15):
    """Wait for something that is about to happen. The limit only stops a failing test."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)


def missing(reason):
    """A program that a test needs is absent. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("SERPGATE_TEST_ALL") else pytest.skip)(reason)
