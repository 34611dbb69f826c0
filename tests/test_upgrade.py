"""What each release left behind. The release itself writes it, from this repository's history."""

import asyncio
import io
import subprocess
import sys
import tarfile

import pytest

from tests.support import ROOT
from tests.support.gateway import client

RELEASES = {"0.1.0": "706cd36", "0.2.0": "3d13bea"}
# 0.2.0 is run on this Python and these libraries, which it was not written for.
SHIM = """
import sqlite3, sys
from compression import zstd
sys.modules["zstandard"] = zstd
connect = sqlite3.connect
sqlite3.connect = lambda path, timeout=5, **more: connect(path, timeout=timeout, **more)
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(tmp_path_factory, request):
    archive = subprocess.run(
        ["git", "archive", RELEASES[request.param]], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this copy lacks the commit of {request.param}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    (folder / "sitecustomize.py").write_text(SHIM)
    # The working directory must not supply the package in its place.
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1", "RELEASE": request.param}


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "redis"])
async def test_its_config_policies_and_counts_carry_on(
    release, site, spawn, upstream, new_redis, shared
):
    run = [sys.executable, "-m", "gateway"]
    version = await asyncio.to_thread(subprocess.check_output, [*run, "--version"], env=release)
    assert version.split()[-1] == release["RELEASE"].encode()
    await asyncio.to_thread(
        subprocess.check_output, [*run, "init", site.folder / "old"], env=release
    )
    site.config = site.folder / "old/config/gateway.toml"
    text = site.config.read_text().replace(":8080", ":0").replace(":8081", ":0")
    if shared:
        text = text.replace("[server]", f"[server]\n{(await new_redis()).setting}")
    site.config.write_text(text + client("a", "requests_per_day = 10"))
    variables = {"SERPER_BASE_URL": upstream.url, "SERPER_API_KEY": "key"}
    upstream.returns("https://ok.example/a", "https://bit.ly/a")

    old = await spawn("old", env=release | variables)
    assert await old.statuses(6, "a") == [200] * 6
    await old.stop()
    if shared:
        (site.folder / "old/state/usage.sqlite3").unlink(missing_ok=True)
    new = await spawn("new", env=variables)
    assert await new.links(client="a") == ["https://ok.example/a"]
    assert sorted(await new.statuses(6, "a")) == [200] * 3 + [429] * 3
    await new.stop()
    assert ("cost" in old.audit()[0], "cost" in new.audit()[0]) == (
        release["RELEASE"] > "0.2",
        True,
    )


@pytest.mark.parametrize("kept", ["sqlite", "redis", "both"])
@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
async def test_its_spending_and_history_carry_on(release, site, spawn, new_redis, command, kept):
    team = "[teams.t]\nbudget_per_month = 1\nrequests_per_day = 50", client("a", 'team = "t"')
    server = (await new_redis()).setting if kept != "sqlite" else ""
    site.configure(*team, main="cost_per_credit = 0.1", server=server)
    old = await spawn("old", env=release)
    assert await old.statuses(6, "a") == [200] * 6
    await old.stop()
    if kept == "redis":
        (site.folder / "state/usage.sqlite3").unlink()
    new = await spawn("new")
    (shown,) = (await new.admin("/api/overview")).json()["teams"]
    assert (shown["spent"], shown["today"]) == (0.6, 6)
    assert [(await new.search(client="a")).status_code for _ in range(5)] == [200] * 4 + [429]
    await new.stop()
    assert len(await command("history")) == 11
    assert await command("usage") == [{"name": "a", "requests": 10, "credits": 10, "cost": 1}]
