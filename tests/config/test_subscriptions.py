"""Lists at URLs."""

import asyncio

import pytest

from gateway.config import live, subscriptions
from gateway.core.errors import ConfigError
from tests.support import until
from tests.support.upstream import Answer, Raw, Reset

OK, FARM, NEW = (f"https://{site}.example/a" for site in ("ok", "farm", "new"))
LIST = b"farm.example\na.example\nb.example\nc.example\n"


@pytest.fixture
async def publisher(new_upstream, site, upstream):
    publisher = await new_upstream()
    publisher.answers(Answer(LIST, headers={"etag": '"1"'}))
    upstream.returns(OK, FARM, NEW)
    site.write(
        site.policy,
        f'exclude_lists = ["{publisher.url}/l?token=secret"]\n[tests]\nallow = ["{OK}"]',
    )
    return publisher


@pytest.fixture
def run(cli, site):
    return lambda *arguments: cli(*arguments, "--config", site.config)


async def test_replicas_follow_a_list_through_a_304_and_a_redirect(
    start, site, publisher, run, monkeypatch
):
    await run("check")
    monkeypatch.setattr(live, "REFRESH_CHECK_SECONDS", 0.05)
    replicas = [await start(), await start()]
    assert (await replicas[0].links(), len(publisher.seen)) == ([OK, NEW], 1)
    assert "secret" not in str(replicas[0].last)
    publisher.answers(Answer(b"", 304))
    assert (await run("lists", "--update"))[0] == 0
    assert publisher.seen[-1].headers["if-none-match"] == '"1"'

    moved = Answer(b"", 302, {"location": "/moved"})
    publisher.answers(
        lambda seen: Answer(LIST + b"new.example") if seen.path == "/moved" else moved
    )
    monkeypatch.setattr(subscriptions.Subscription, "is_due", lambda own: own.status().rules < 5)

    async def followed():
        return [await each.links() for each in replicas] == [[OK], [OK]]

    await until(followed)


@pytest.mark.parametrize(
    ("answer", "why", "acceptable"),
    [
        (Reset(), "cannot be reached", False),
        (Answer(b"", 503), "status 503", False),
        (Answer(b"<html>Not found</html>"), "is HTML", False),
        (Answer(b""), "holds no rule", False),
        (Raw(b"HTTP/1.1 200 X\r\ncontent-length: 999\r\n\r\n" + LIST), "broke off", False),
        (Answer(LIST + b"ok.example"), "test failed", False),
        (Answer(b"a.example"), "from 4 rules to 1", True),
        (Answer(LIST.replace(b"farm.example", b"*://*.com/*")), "the whole of .com", True),
    ],
)
async def test_a_bad_copy_is_held_back_even_over_a_restart(
    start, publisher, run, answer, why, acceptable
):
    await run("check")
    publisher.answers(answer)
    status, output = await run("lists", "--update")
    assert (status, why in output, "secret" in output) == (1, True, False), output
    gateway = await start()
    assert (await gateway.links(), why in gateway.faults) == ([OK, NEW], True)
    assert (await run("lists", "--accept"))[0] == int(not acceptable)


async def test_with_no_copy_at_all_it_does_not_start(site, publisher):
    publisher.answers(Answer(b"<html>"))
    with pytest.raises(ConfigError, match="no earlier copy"):
        await asyncio.to_thread(site.load)


async def test_the_history_keeps_a_policy_without_its_lists_secrets(
    site, start, publisher, run, command
):
    with_password = publisher.url.replace("//", "//user:secret@")
    site.write(
        site.policy,
        f"""# Was {publisher.url}/old?token=secret until May.
exclude_lists = ["{publisher.url}/a?token=secret", '{with_password}/b']""",
    )
    await run("check")
    gateway = await start()
    response = await gateway.search()
    await gateway.stored()
    (entry,) = await command("history", "--id", response.headers["x-request-id"])
    assert entry["policy_text"]["default.toml"].splitlines() == [
        f"# Was {publisher.url}/old until May.",
        f"""exclude_lists = ["{publisher.url}/a", '{publisher.url}/b']""",
    ]
