"""A real OpenAI-compatible server, which the runner starts. Run by `make test-model`."""

import os

import pytest

from tests.support.upstream import page

URL = os.environ.get("MODEL_URL")
pytestmark = [pytest.mark.skipif(not URL, reason="MODEL_URL is not set"), pytest.mark.timeout(300)]
TABLE = f'[answer]\nbase_url = "{URL}"\nmodel = "{os.environ.get("MODEL_NAME", "any")}"\n'


async def test_it_plans_and_writes(start, site, upstream):
    site.write("prompt.txt", "Answer in one short sentence.")
    gateway = await start(f'{TABLE}deadline_seconds = 200\nanswer_prompt_file = "prompt.txt"')
    upstream.returns("https://ok.example/a")
    reply = (await gateway.post("/answer", {"q": "Are foxes or wolves larger?"})).json()
    assert (reply["mode"], bool(reply["answer"])) == ("model", True)
    assert gateway.last.tokens["out"] > 0


async def test_too_long_a_prompt_names_the_setting(start, upstream):
    gateway = await start(f"{TABLE}max_prompt_characters = 400_000")
    long = {"text": " ".join(map(str, range(60_000)))}
    upstream.answers(page("https://ok.example/a"), long)
    assert "max_prompt_characters" in (await gateway.post("/answer", {"q": "foxes"})).text
