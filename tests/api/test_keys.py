"""Keys, per-client policies and revocation."""

import pytest

from tests.support import until
from tests.support.gateway import client, upstream_table
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"


async def locked_out(gateway, name):
    return (await gateway.search(client=name)).status_code == 403


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"headers": {"x-api-key": "key-a"}}, 200),
        ({"headers": {"authorization": "Bearer key-a"}}, 200),
        ({"params": {"apiKey": "key-a"}}, 200),
        ({"params": {"api_key": "key-a"}}, 200),
        ({"headers": {"x-api-key": "key-b"}}, 403),
        ({"params": {"apiKey": "ключ"}}, 403),
        ({}, 403),
    ],
)
async def test_a_key_is_taken_from_any_of_its_places(start, upstream, options, status):
    gateway = await start(client("a"))
    assert (await gateway.post("/search", {"q": "q"}, **options)).status_code == status
    assert len(upstream.seen) == (status == 200)
    assert "key-a" not in str(upstream.seen)


async def test_keys_can_come_from_a_variable_or_a_file(start, site, monkeypatch):
    monkeypatch.setenv("A_KEY", "key-a")
    site.write("b.key", "key-b\n")
    gateway = await start('[clients.a]\nkey_env = "A_KEY"', '[clients.b]\nkey_file = "b.key"')
    for name in "ab":
        await gateway.links(client=name)
        assert gateway.last.client == name


async def test_no_field_or_header_chooses_the_policy(start, site, upstream):
    site.write("policies/open.toml", "allow_all = true")
    gateway = await start(client("a"))
    upstream.returns(OK, BAD)
    assert await gateway.links(client="a", policy="open", headers={"x-policy": "open"}) == [OK]


@pytest.mark.parametrize("broken", [None, "policy", "setting"])
async def test_a_removed_client_is_locked_out_whatever_else_is_broken(start, site, broken):
    gateway = await start(client("a"), client("b"))
    if broken == "policy":
        site.write(site.policy, "[")
    await gateway.reconfigure(client("b"), main="max_retries = 9" if broken == "setting" else "")
    await until(lambda: locked_out(gateway, "a"))
    assert not await locked_out(gateway, "b")
    assert bool(gateway.faults) == bool(broken)


@pytest.mark.parametrize("config_broken", [False, True])
@pytest.mark.parametrize("content", [None, "", "another-key"])
async def test_a_key_file_that_is_gone_locks_its_client_out(start, site, content, config_broken):
    site.write("a.key", "key-a")
    gateway, key = (
        await start('[clients.a]\nkey_file = "a.key"', client("b")),
        site.folder / "a.key",
    )
    await gateway.edit(site.config if config_broken else site.policy, "[")
    assert not await locked_out(gateway, "a")
    key.unlink() if content is None else key.write_text(content)
    await until(lambda: locked_out(gateway, "a"))
    assert not await locked_out(gateway, "b")


async def test_breaking_the_config_does_not_let_a_revoked_client_back_in(start, site):
    gateway = await start(client("a"), client("b"))
    await gateway.reconfigure(client("b"), main="max_retries = 9")
    await until(lambda: locked_out(gateway, "a"))
    for text in ("[", "[[", "[[["):
        await gateway.edit(site.config, text)
    assert [await locked_out(gateway, name) for name in "ab"] == [True, False]


@pytest.mark.parametrize("content", ["", "[clients"])
async def test_an_emptied_or_unreadable_config_revokes_nobody(start, site, content):
    gateway = await start(client("a"))
    for text in (content, f"{content}\n", f"{content}\n\n"):
        await gateway.edit(site.config, text)
    assert not await locked_out(gateway, "a")


@pytest.fixture
async def forwarding(start, upstream):
    table = upstream_table("main", upstream.url, "forward_caller_key = true", key=None)
    return await start(upstreams=table, ttl=60)


async def test_forwarded_keys_go_upstream_and_never_share_a_cache_entry(forwarding, upstream):
    for name in "aba":
        await forwarding.links(client=name)
    assert [seen.headers["x-api-key"] for seen in upstream.seen] == ["key-a", "key-b"]
    assert (await forwarding.search()).status_code == 403


@pytest.mark.parametrize(
    ("answer", "status"),
    [(Answer({}, 403), 403), (Answer({"message": "Not enough credits"}, 400), 400)],
)
async def test_a_refused_forwarded_key_is_the_callers_problem(forwarding, upstream, answer, status):
    upstream.answers(answer)
    assert await forwarding.statuses(4, "a") == [status] * 4
    assert (await forwarding.ready(deep="true"))["upstreams"] == {"main": {"state": "ok"}}
    upstream.answers(page(OK))
    assert await forwarding.links(client="b") == [OK]
