import asyncio
import signal
from contextlib import suppress

from tests.support import reserved_port


class Redis:
    """A real redis-server that keeps nothing on disk."""

    def __init__(self):
        self.port = reserved_port()
        self.setting = f'redis_url = "redis://127.0.0.1:{self.port}/0"'

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *("redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""),
            stdout=asyncio.subprocess.PIPE,
        )
        await self.process.stdout.readuntil(b"Ready to accept connections")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    async def stop(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.communicate()
