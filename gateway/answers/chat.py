"""One streamed call to an OpenAI-compatible server. No error quotes it: it may echo its prompt."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing

import httpx
import msgspec
import orjson
from httpx_sse import EventSource
from msgspec import Struct

from gateway.config.snapshot import Model
from gateway.core.endpoints import Json
from gateway.core.errors import GatewayError
from gateway.outbound.call import Call
from gateway.outbound.incoming import Incoming
from gateway.steps import Step

MAX_CHARACTERS = 20_000
MAX_EVENT_BYTES = 1_000_000
_MAX_TOKENS = 10**8
_CHARACTERS_A_TOKEN = 4

Sink = Callable[[str], Awaitable[None]]


class _Delta(Struct):
    content: str | None = None
    # Servers name a model's thinking in either way. It is paid for, and never delivered.
    reasoning: object = None
    reasoning_content: object = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: object = None


class ModelCall(Call[bool]):
    """A chat completion, whose text goes to `sink` as it arrives."""

    name = "model"
    max_bytes = 20_000_000
    paid = True

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport,
        model: Model,
        prompts: tuple[str, str],
        step: Step,
        sink: Sink,
        options: Json,
    ) -> None:
        """`prompts` are the system's and the user's."""
        self._transport = transport
        self._model = model
        self._prompts = prompts
        self._step = step
        self._sink = sink
        self._options = options
        self._stated = (0, 0)
        self._written = self._thought = 0

    def open(self, seconds: float) -> Awaitable[httpx.Response]:
        model, (system, user) = self._model, self._prompts
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        body = {"model": model.name, "messages": messages, **self._options}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        headers = {"content-type": "application/json"}
        if model.key:
            headers["authorization"] = f"Bearer {model.key.value}"
        request = httpx.Request(
            "POST",
            f"{model.base_url}/chat/completions",
            headers=headers,
            stream=httpx.ByteStream(orjson.dumps(body)),
            extensions={"timeout": {"read": seconds}},
        )
        return self._transport.handle_async_request(request)

    async def read(self, reply: Incoming) -> bool:
        if reply.status >= 300:
            raise self._refusal(reply.status, await reply.read(cut=True))
        ending = None
        async with aclosing(_chunks(reply)) as chunks:
            async for chunk in chunks:
                if usage := chunk.usage:
                    counts = usage.prompt_tokens or 0, usage.completion_tokens or 0
                    if all(0 <= count < _MAX_TOKENS for count in counts):
                        self._stated = counts
                for choice in (chunk.choices or [])[:1]:
                    ending = choice.finish_reason or ending
                    await self._take(choice.delta or _Delta())
        if ending != "stop":
            why = "at its limit on tokens" if ending == "length" else "before it had finished"
            raise _model_error(f"was cut off {why}")
        if not self._written:
            raise _model_error("wrote nothing")
        return True

    def explain(self, failure: httpx.RequestError) -> GatewayError:
        if isinstance(failure, httpx.TimeoutException):
            return GatewayError(
                504, "model_timeout", "the model did not finish within the deadline"
            )
        if isinstance(failure, httpx.ConnectError):
            return _model_error("cannot be reached; check answer.base_url")
        return _model_error("broke off, or sent something other than a completion")

    def price(self, result: bool | None) -> tuple[float, int]:
        """A server states its tokens last or never, so those of a cut stream are estimated."""
        sizes = sum(map(len, self._prompts)), self._written + self._thought
        tokens_in, tokens_out = (
            stated if result and stated else max(stated, -(-size // _CHARACTERS_A_TOKEN))
            for stated, size in zip(self._stated, sizes, strict=True)
        )
        self._step.tokens = tokens_in, tokens_out
        return 0, self._model.cost(tokens_in, tokens_out)

    async def _take(self, delta: _Delta) -> None:
        self._thought += len(str(delta.reasoning_content or delta.reasoning or ""))
        if delta.content:
            self._written += len(delta.content)
            if self._written > MAX_CHARACTERS:
                raise _model_error(f"wrote more than {MAX_CHARACTERS:,} characters")
            await self._sink(delta.content)

    def _refusal(self, status: int, body: bytes) -> GatewayError:
        if status in (401, 403):
            label = self._model.key.label if self._model.key else "answer.api_key_env"
            return _model_error(f"refused the key; check {label}")
        if status in (400, 413) and b"context" in body[:10_000].lower():
            return _model_error(
                "has too small a context window; lower answer.max_prompt_characters"
            )
        return _model_error(f"answered with status {status}")


async def _chunks(reply: Incoming) -> AsyncGenerator[_Chunk]:
    unfinished = 0

    async def body() -> AsyncIterator[bytes]:
        nonlocal unfinished
        async for piece in pieces:
            # The parser holds an event until it ends.
            if (unfinished := unfinished + len(piece)) > MAX_EVENT_BYTES:
                raise httpx.DecodingError("")
            yield piece

    # Not every server labels its stream.
    response = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=body())
    async with (
        aclosing(reply.pieces()) as pieces,
        aclosing(EventSource(response).aiter_sse()) as events,
    ):
        async for event in events:
            unfinished = 0
            if event.data.startswith("[DONE]"):
                return
            try:
                chunk = msgspec.json.decode(event.data or "{}", type=_Chunk, strict=False)
            except msgspec.DecodeError, RecursionError:
                raise httpx.DecodingError("") from None
            if chunk.error:
                raise httpx.DecodingError("")
            yield chunk
            # Events that have already arrived would otherwise never give the loop back.
            await asyncio.sleep(0)


def _model_error(why: str) -> GatewayError:
    return GatewayError(502, "model_error", f"the model {why}")
