"""One streamed call to an OpenAI-compatible server. No error quotes it: it may echo its prompt."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2
import openai

from gateway.config.answer import Model
from gateway.core.endpoints import Json
from gateway.core.errors import GatewayError
from gateway.step import Attempt, Step

NAME = "model"
MAX_CHARACTERS = 20_000
MAX_BYTES = 20_000_000
CONNECT_SECONDS = 5
_MAX_TOKENS = 10**8

Sink = Callable[[str], Awaitable[None]]


class Chat:
    def __init__(self) -> None:
        self._http = httpx2.AsyncClient(
            headers={"accept-encoding": "identity"},
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [_bound]},
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(
        self, model: Model, prompts: tuple[str, str], step: Step, sink: Sink, **options: Any
    ) -> None:
        """`prompts` are the system's and the user's. Raises GatewayError."""
        if payer := step.caller.payer:
            payer.check()
        started, outcome, billable = time.monotonic(), "cancelled", True
        try:
            async with step.caller.waiting(step.deadline):
                await self._stream(model, prompts, step, sink, options)
            outcome = "ok"
        except (TimeoutError, openai.OpenAIError, httpx2.HTTPError, *_MALFORMED) as error:
            failure = _failure(error, model)
            outcome, billable = failure.code, not isinstance(error.__cause__, httpx2.ConnectError)
            raise failure from None
        except GatewayError as error:
            outcome = error.code
            raise
        finally:
            cost, took = model.cost(*step.tokens), time.monotonic() - started
            step.attempts.append(Attempt(NAME, outcome, started, took, billable, 0, cost))
            if cost and payer:
                await payer.pay(cost)

    async def _stream(
        self, model: Model, prompts: tuple[str, str], step: Step, sink: Sink, options: Json
    ) -> None:
        # Each is given, or the SDK would send what the environment holds for OpenAI itself.
        client = openai.AsyncOpenAI(
            base_url=model.base_url,
            api_key=model.key.value if model.key else "none",
            default_headers=dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit),  # type: ignore[arg-type]
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=self._http,
        )
        chunks = await client.chat.completions.create(
            model=model.name,
            messages=[
                {"role": "system", "content": prompts[0]},
                {"role": "user", "content": prompts[1]},
            ],
            stream=True,
            stream_options={"include_usage": True},
            extra_body=options,
        )
        size, ending, stated = 0, None, False
        async with chunks:
            async for chunk in chunks:
                if usage := chunk.usage:
                    counts = int(usage.prompt_tokens), int(usage.completion_tokens)
                    if stated := all(0 <= count < _MAX_TOKENS for count in counts):
                        step.tokens = counts
                for choice in (chunk.choices or [])[:1]:
                    ending = choice.finish_reason or ending
                    if text := choice.delta and choice.delta.content:
                        if (size := size + len(text)) > MAX_CHARACTERS:
                            raise _model_error(f"wrote more than {MAX_CHARACTERS:,} characters")
                        if not stated:
                            # A server states them last or never, and a cut stream is paid for too.
                            step.tokens = _tokens_in(sum(map(len, prompts))), _tokens_in(size)
                        await sink(text)
                # Chunks that have already arrived would otherwise never give the loop back.
                await asyncio.sleep(0)
        if ending != "stop":
            why = "at its limit on tokens" if ending == "length" else "before it had finished"
            raise _model_error(f"was cut off {why}")
        if not size:
            raise _model_error("wrote nothing")


# The SDK checks nothing that a server sends.
_MALFORMED = (ValueError, TypeError, AttributeError, KeyError)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._stream:
            if (size := size + len(piece)) > MAX_BYTES:
                raise httpx2.DecodingError("too large")
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Bounded(response.stream)


def _tokens_in(characters: int) -> int:
    return characters // 4 + 1


def _failure(error: Exception, model: Model) -> GatewayError:
    if isinstance(error, TimeoutError):
        return GatewayError(504, "model_timeout", "the model did not finish within the deadline")
    if isinstance(error, openai.APIStatusError):
        if error.status_code in (401, 403):
            label = model.key.label if model.key else "answer.api_key_env"
            return _model_error(f"refused the key; check {label}")
        if error.status_code in (400, 413) and "context" in error.message.lower():
            return _model_error(
                "has too small a context window; lower answer.max_prompt_characters"
            )
        return _model_error(f"answered with status {error.status_code}")
    if isinstance(error, openai.APIConnectionError):
        return _model_error("cannot be reached; check answer.base_url")
    return _model_error("broke off, or sent something other than a completion")


def _model_error(why: str) -> GatewayError:
    return GatewayError(502, "model_error", f"the model {why}")
