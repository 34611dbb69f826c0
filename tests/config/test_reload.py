import asyncio
import itertools
import signal

import pytest

from gateway.config import files, lists, watcher
from tests.support import until
from tests.support.gateway import DENY, client, upstream_table
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"
DENY_OK = 'exclude_domains = ["ok.example"]'


@pytest.fixture(autouse=True)
def _two_results(upstream):
    upstream.returns(OK, BAD)


async def gives(gateway, links, **options):
    response = await gateway.search(**options)
    return response.is_success and [row["link"] for row in response.json()["organic"]] == links


async def test_an_edit_in_place_or_by_rename_is_picked_up_again_and_again(gateway, site):
    first = await gateway.ready()
    await gateway.edit_policy(DENY_OK)
    assert await gateway.links() == [BAD]
    assert (await gateway.ready())["config_version"] != first["config_version"]
    for text, links in ((DENY, [OK]), (DENY_OK, [BAD])):
        site.write("new", text)
        await gateway.after(lambda: (site.folder / "new").replace(site.policy))
        assert await gateway.links() == links


async def test_a_kubernetes_symlink_swap_is_picked_up(site, start):
    folder = site.policy.parent
    site.policy.unlink()
    site.write(folder / "..v1" / "default.toml", DENY)
    site.write(folder / "..v2" / "default.toml", DENY_OK)
    (folder / "..data").symlink_to("..v1")
    site.policy.symlink_to("..data/default.toml")
    gateway = await start()
    (folder / "..tmp").symlink_to("..v2")
    await gateway.after(lambda: (folder / "..tmp").replace(folder / "..data"))
    assert await gateway.links() == [BAD]


async def test_a_mount_that_sends_no_events_is_polled(start, monkeypatch):
    monkeypatch.setattr(watcher.Watcher, "listen", lambda _: asyncio.sleep(0))
    gateway = await start()
    await gateway.edit_policy(DENY_OK)
    assert await gateway.links() == [BAD]


async def test_events_are_enough_without_polling(start, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 1000)
    gateway = await start()
    await asyncio.sleep(0.5)
    await gateway.edit_policy(DENY_OK)
    assert await gateway.links() == [BAD]


async def test_sighup_reloads(spawn):
    gateway = await spawn()
    gateway.process.send_signal(signal.SIGHUP)
    await until(lambda: gateway.metric("config_reloads_total", result="applied"))
    assert await gateway.links() == [OK]


@pytest.mark.parametrize("file", ["policy", "config"])
@pytest.mark.parametrize("content", ["exclude_domains = [", "", None])
async def test_a_broken_emptied_or_deleted_file_keeps_the_last_good(
    quick_reload, gateway, site, caplog, file, content
):
    path, before = getattr(site, file), await gateway.ready()
    good = path.read_text()
    await gateway.after(path.unlink if content is None else lambda: path.write_text(content))
    assert await gateway.links() == [OK]
    assert await gateway.ready() == before | {"config_stale": True}
    assert await gateway.metric("config_stale") == 1
    assert (
        f"reload refused, keeping config {before['config_version']}: {site.folder}" in caplog.text
    )
    await gateway.edit(path, good)
    assert await gateway.ready() == before


async def test_a_list_is_not_used_while_it_is_being_written(site, start, monkeypatch):
    monkeypatch.setattr(files, "SETTLE_SECONDS", 1)
    site.write("policies/list.txt", "bad.example")
    gateway = await start(policy='exclude_lists = ["list.txt"]')
    with (site.policy.parent / "list.txt").open("w", buffering=1) as file:
        for n in range(30):
            file.write(f"site{n}.example\n")
            assert await gateway.links() == [OK]
            await asyncio.sleep(0.05)
        file.write("bad.example\nok.example\n")
    await until(lambda: gives(gateway, []))


async def test_a_rotated_key_file_is_picked_up(site, start, upstream):
    site.write("key", "old")
    table = upstream_table("main", upstream.url, 'api_key_file = "key"', key=None)
    gateway = await start(upstreams=table)
    await gateway.edit("key", "new\n")
    await gateway.search()
    assert upstream.seen[0].headers["x-api-key"] == "new"


async def test_a_key_does_not_follow_its_upstream_to_another_origin(site, start, new_upstream):
    def table(url, file):
        return upstream_table("main", url, f'api_key_file = "{file}"', key=None)

    other = await new_upstream()
    site.write("a.key", "key-a")
    site.write("b.key", "key-b")
    gateway = await start(upstreams=table(site.url, "a.key"))
    await gateway.reconfigure(upstreams=table(other.url, "./a.key"))
    assert "name a new key source" in gateway.faults
    await gateway.search()
    await gateway.reconfigure(upstreams=table(other.url, "b.key"))
    await gateway.search()
    assert [seen.headers["x-api-key"] for seen in other.seen] == ["key-b"]


async def test_an_edit_during_a_backoff_does_not_change_the_retry(start, upstream, new_upstream):
    other = await new_upstream()
    gateway = await start(main="max_retries = 1")
    upstream.answers(Answer({}, 503, {"retry-after": "3"}), page(OK, BAD))
    search = asyncio.create_task(gateway.links())
    await until(lambda: upstream.seen)
    gateway.site.write(gateway.site.policy, DENY_OK)
    await gateway.reconfigure(upstreams=upstream_table("main", other.url, key="other-key"))
    assert len(upstream.seen) == 1
    assert await search == [OK]
    assert upstream.seen[0] == upstream.seen[1]
    assert other.seen == []


async def test_a_setting_that_needs_a_restart_says_so(gateway, caplog):
    await gateway.reconfigure(server='state_dir = "elsewhere"')
    assert (await gateway.ready())["restart_needed"] == ["server.state_dir"]
    assert "needs a restart" in caplog.text


async def test_removing_the_last_client_does_not_let_everyone_in(start):
    gateway = await start(client("a"))
    await gateway.reconfigure()
    assert "would let anyone in" in gateway.faults
    assert (await gateway.search()).status_code == 403
    await until(lambda: not gateway.gateway.config.snapshot.clients)
    assert (await gateway.search(client="a")).status_code == 403


async def test_100_edits_under_50_callers_fail_nothing_and_mix_nothing(
    quick_reload, site, start, upstream, new_upstream
):
    other = await new_upstream()
    pairs = {"a": upstream, "b": other}
    for name, server in pairs.items():
        site.write(f"{name}.key", f"key-{name}")
        site.write(f"policies/{name}.toml", f'exclude_domains = ["{name}.example"]')
        server.returns("https://a.example/", "https://b.example/", f"https://from-{name}.example/")

    def config(name):
        table = upstream_table("main", pairs[name].url, f'api_key_file = "{name}.key"', key=None)
        site.configure(upstreams=table)
        return f'default_policy = "{name}"\n{site.config.read_text()}'

    good = {name: config(name) for name in pairs}
    site.write(site.config, good["a"])
    gateway, answers, editing = await start(), set(), True

    async def call():
        while editing:
            answers.add(tuple(await gateway.links()))
            await asyncio.sleep(0.05)

    callers = asyncio.gather(*(call() for _ in range(50)))
    edits = itertools.cycle([good["b"], good["a"][:-9], good["a"], "", good["b"], good["a"]])
    for text in itertools.islice(edits, 100):
        await gateway.edit(site.config, text)
        assert bool(gateway.faults) == (text not in good.values())
    editing = False
    await callers

    assert answers == {
        ("https://b.example/", "https://from-a.example/"),
        ("https://a.example/", "https://from-b.example/"),
    }
    for name, server in pairs.items():
        sent = {(seen.headers["x-api-key"], seen.json["q"]) for seen in server.seen}
        assert sent == {(f"key-{name}", f"(query) -site:{name}.example")}


LISTED = 'exclude_lists = ["list.txt"]'
LIST = "policies/list.txt"


def names(count):
    return "".join(f"site{n}.example\n" for n in range(count))


async def test_a_download_that_pauses_is_never_loaded(quick_reload, site, start, monkeypatch):
    monkeypatch.setattr(lists, "SHRINK_SECONDS", 0)
    site.write(LIST, "bad.example")
    gateway = await start(policy=LISTED)
    with (site.folder / LIST).open("w", buffering=1) as file:
        file.write(names(5))
        await until(lambda: "still being written" in gateway.faults)
        assert await gateway.links() == [OK]
        file.write("bad.example\nok.example\n")
    await until(lambda: gives(gateway, []))
    assert not gateway.faults


async def test_a_download_that_died_waits_for_the_operator(quick_reload, site, start, monkeypatch):
    monkeypatch.setattr(lists, "SHRINK_SECONDS", 0)
    site.write(LIST, f"{names(1000)}bad.example")
    gateway = await start(policy=LISTED)
    await gateway.edit(LIST, names(500))
    await until(lambda: "from 1,001 rules to 500" in gateway.faults)
    assert await gateway.links() == [OK]
    gateway.gateway.config.reload()
    await until(lambda: gives(gateway, [OK, BAD]))


async def test_a_line_removed_in_place_takes_a_little_longer(
    quick_reload, site, start, monkeypatch
):
    site.write(LIST, f"{names(2)}bad.example")
    gateway = await start(policy=LISTED)
    await gateway.edit(LIST, names(2))
    assert await gateway.links() == [OK]
    monkeypatch.setattr(lists, "SHRINK_SECONDS", 0)
    await until(lambda: gives(gateway, [OK, BAD]))


async def test_a_shorter_list_that_is_renamed_into_place_is_used_at_once(quick_reload, site, start):
    site.write(LIST, f"{names(1000)}bad.example")
    gateway = await start(policy=LISTED)
    site.write("new", names(1))
    await gateway.after(lambda: (site.folder / "new").replace(site.folder / LIST))
    assert await gateway.links() == [OK, BAD]


@pytest.mark.parametrize("restless", [LIST, "policies/other.toml", "b.key"])
async def test_a_file_that_keeps_changing_holds_up_no_other(site, start, stack, restless):
    contents = {
        LIST: "site{}.example",
        "policies/other.toml": "allow_all = true #{}",
        "b.key": "k{}",
    }
    for name, content in contents.items():
        site.write(name, content.format(""))
    others = client("a"), '[clients.b]\nkey_file = "b.key"'
    gateway = await start(*others, client("gone"), policy=LISTED)

    async def churn():
        for n in itertools.count():
            site.write("next", contents[restless].format(n))
            (site.folder / "next").replace(site.folder / restless)
            await asyncio.sleep(0.01)

    stack.callback(asyncio.create_task(churn()).cancel)
    site.write(site.policy, f"{LISTED}\n{DENY}")
    site.configure(*others)
    await until(lambda: gives(gateway, [OK], client="a"))
    assert (await gateway.search(client="gone")).status_code == 403
    await until(lambda: "keeps changing" in gateway.faults)
    assert (await gateway.ready())["config_stale"]


@pytest.mark.parametrize("bad_copy", ["bad.example\nok.example", "<html>"])
async def test_a_bad_list_does_not_block_key_rotation(
    quick_reload, site, start, upstream, bad_copy
):
    files = {
        LIST: "bad.example",
        "policies/more.txt": "a.example",
        "up.key": "old",
        "a.key": "key-1",
    }
    for name, content in files.items():
        site.write(name, content)
    table = upstream_table("main", upstream.url, 'api_key_file = "up.key"', key=None)
    policy = f'exclude_lists = ["list.txt", "more.txt"]\n[tests]\nallow = ["{OK}"]'
    gateway = await start('[clients.a]\nkey_file = "a.key"', upstreams=table, policy=policy)
    upstream.returns(OK, BAD, "https://b.example/")
    changes = {LIST: bad_copy, "policies/more.txt": "b.example", "up.key": "new", "a.key": "key-2"}
    for name, content in changes.items():
        site.write(name, content)
    await until(lambda: gives(gateway, [OK], client="2"))
    assert upstream.seen[-1].headers["x-api-key"] == "new"
    assert (await gateway.search(client="1")).status_code == 403
    assert "list.txt" in gateway.faults
