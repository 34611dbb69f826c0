"""A cheap upstream. Its path says what to answer with: /KIND/SIZE/DELAY_MS/..."""

import asyncio
import re
import sys
from functools import cache
from itertools import count, cycle

import uvloop

from benchmarks.replies import SERIAL, bodies

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_serials = count()


@cache
def answers(kind, size):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    whole = (head % len(body) + body for body in bodies(kind.decode(), int(size)))
    return cycle([answer.split(SERIAL.encode()) for answer in whole])


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, complete, body = self.received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if complete and len(body) >= int(length[1] if length else 0):
            self.received = b""
            _, kind, size, delay, _ = head.split(b"/", 4)
            if delay == b"0":
                self.answer(kind, size)
            else:
                asyncio.get_running_loop().call_later(int(delay) / 1000, self.answer, kind, size)

    def answer(self, kind, size):
        if not self.transport.is_closing():
            serial = b"%0*d" % (len(SERIAL), next(_serials))
            self.transport.write(serial.join(next(answers(kind, size))))


async def main(port):
    loop = asyncio.get_running_loop()
    await (await loop.create_server(Connection, "127.0.0.1", port, backlog=4096)).serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
