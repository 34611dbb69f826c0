"""What 0.1.0 left behind. That release itself writes it, from this repository's history."""

import asyncio
import io
import subprocess
import sys
import tarfile

import pytest

from tests.support import ROOT
from tests.support.gateway import client

RELEASE = "706cd36"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy lacks the commit of 0.1.0")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    # The working directory must not supply the package in its place.
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "redis"])
async def test_its_config_policies_and_counts_carry_on(
    release, site, spawn, upstream, new_redis, shared
):
    run = [sys.executable, "-m", "gateway"]
    version = await asyncio.to_thread(subprocess.check_output, [*run, "--version"], env=release)
    assert version.split()[-1] == b"0.1.0"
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
    assert ("cost" in old.audit()[0], "cost" in new.audit()[0]) == (False, True)
