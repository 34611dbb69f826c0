import asyncio

import httpx

from gateway.outbound.transport import Transport
from tests.support import until


class Stream:
    async def write(self, writer):
        writer.write(b"HTTP/1.1 200 X\r\n\r\n")
        while True:
            writer.write(b" ")
            await writer.drain()
            await asyncio.sleep(0.002)


async def test_a_stream_that_is_cancelled_as_data_arrives_stops_and_is_closed(upstream):
    async def read():
        request = httpx.Request("GET", upstream.url, extensions={"timeout": {"read": 60}})
        response = await transport.handle_async_request(request)
        await response.aread()

    upstream.answers(Stream())
    async with Transport() as transport:
        reads = [asyncio.create_task(read()) for _ in range(100)]
        await until(lambda: len(upstream.seen) == 100)
        for each in reads:
            each.cancel()
            await asyncio.sleep(0.001)
        await until(lambda: all(each.cancelled() for each in reads) and not upstream.connections)
