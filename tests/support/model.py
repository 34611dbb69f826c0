"""A scripted model: answers for an `Upstream` that stands for an OpenAI-compatible server."""

import json

from tests.support.upstream import Answer


def events(text, ending="stop"):
    """Three characters at a time, so that every link and marker is split."""
    deltas = [{"delta": {"content": text[n : n + 3]}} for n in range(0, len(text), 3)]
    chunks = [{"choices": [each]} for each in (*deltas, {"delta": {}, "finish_reason": ending})]
    chunks.append({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()


def says(text, ending="stop", **options):
    body = events(text, ending) + b"data: [DONE]\n\n"
    return Answer(body, headers={"content-type": "text/event-stream"}, **options)


def plans(*queries):
    return says(f"```json\n{json.dumps({'queries': queries})}\n```")


def answer_table(server, *settings):
    return "\n".join([f'[answer]\nbase_url = "{server.url}/v1"\nmodel = "m"', *settings])
