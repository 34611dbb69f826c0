"""Sites to read: /page/N is a recorded page, /slow/N comes late, /search finds five,
and /v1 is a model that writes 300 words at once."""

import asyncio
import json
import lzma
import secrets
import sys
from pathlib import Path

import uvloop

DATA = Path(__file__).parents[2] / "shared" / "data"
SITES = [f"site{n}.example" for n in range(5)]
DELAY_SECONDS = 0.5
_WORDS = [{"delta": {"content": word}} for word in ["It", " is", " so", " [1].", "\n"] * 60]
_CHOICES = [*_WORDS, {"delta": {}, "finish_reason": "stop"}]
_COMPLETION = "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in _CHOICES).encode()


def pages():
    with lzma.open(DATA / "pages" / "wcxb-dev250.jsonl.xz", "rt", newline="\n") as lines:
        return [json.loads(line) for line in lines]


async def main(port):
    bodies = [page["html"].encode() for page in pages()]

    async def serve(reader, writer):
        asked = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        await reader.readexactly(int((asked.partition("content-length:")[2] or "0").split()[0]))
        _, kind, *rest = asked.split()[1].split("?")[0].split("/")
        status, body = 200, bodies[int(rest[0])] if len(rest) == 1 else _COMPLETION
        if kind == "search":
            links = (f"http://{s}:{port}/slow/{secrets.randbelow(len(bodies))}" for s in SITES)
            rows = [{"title": "T", "link": f"{link}?{secrets.token_hex(4)}"} for link in links]
            body = json.dumps({"organic": rows}).encode()
        elif kind == "slow":
            await asyncio.sleep(DELAY_SECONDS)
        elif kind not in ("page", "v1"):
            status, body = 404, b""
        head = f"HTTP/1.1 {status} X\r\ncontent-type: text/html; charset=utf-8\r\nconnection: close"
        writer.write(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)
        writer.close()

    await (await asyncio.start_server(serve, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
