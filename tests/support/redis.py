import asyncio
import signal
from contextlib import suppress

from redis.asyncio import Redis as Client

from tests.support import reserved_port


class Redis:
    """A real redis-server that keeps nothing on disk."""

    def __init__(self, *options):
        self.port, self._options = reserved_port(), options
        self.setting = f'redis_url = "redis://127.0.0.1:{self.port}/0"'

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *("redis-server", *map(str, self._options)),
            *("--bind", "127.0.0.1", "--port", str(self.port), "--save", ""),
            stdout=asyncio.subprocess.PIPE,
        )
        ready = b"+monitor" if "--sentinel" in self._options else b"Ready to accept connections"
        await self.process.stdout.readuntil(ready)

    async def run(self, *command):
        async with Client(host="127.0.0.1", port=self.port) as client:
            return await client.execute_command(*command)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    async def stop(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.communicate()
