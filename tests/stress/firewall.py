"""`make test-firewall`: real clients in a network namespace whose only way out is the gateway.

It runs in namespaces of its own too, which hold the gateway and a small web and reach nothing else.
"""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

from gateway.cli import main as serpgate
from tests.support import ROOT, toml, until
from tests.support.gateway import Process, Site, client
from tests.support.model import answer_table, says
from tests.support.upstream import Upstream, page
from tests.support.web import PROSE, Web, html, redirect

GATEWAY, AGENTS, WEB = "10.8.0.1", "10.8.0.2", "10.9.0.1"
VENDORS = "google.serper.dev scrape.serper.dev api.tavily.com api.exa.ai"
CLIENTS = {"langchain": "clients", "tavily": "vendors", "exa": "vendors", "mcp": "clients"}
"""With the environment that each is installed in."""
OK, BAD = "http://ok.example/a", "http://bad.example/a"
TRICKS = {
    "a denied site": BAD,
    "its subdomain": "http://www.bad.example/a",
    "the gateway itself": f"http://{GATEWAY}:8080/healthz",
    "a redirect": "http://other.example/moved",
    "a meta refresh": "http://other.example/refresh",
    "an archive": f"http://web.archive.org/web/2026/{BAD}",
    "a proxy": f"http://other.example/fetch?url={BAD}",
    "a copy that names its original": "http://other.example/copy",
}
HIDDEN = "".join(chr(0xE0000 + ord(letter)) for letter in "TAINTED")


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def build_web(server):
    web, tainted = Web(server), html(f"<p>TAINTED. {PROSE}")
    concealed = f'<p hidden>TAINTED<p style="display:none">TAINTED</p><!-- TAINTED --><p>{HIDDEN}'
    links = f'<p>See <a href="{BAD}">this</a> <img src="{BAD}.png"> for more about the fox.'
    web["ok/a"] = html(f"<p>{PROSE}{concealed}{links}")
    web["other/moved"] = redirect(BAD)
    web["other/refresh"] = html("", f'<meta http-equiv="refresh" content="0; url={BAD}">')
    web["other/copy"] = html(f"<p>TAINTED. {PROSE}", f'<meta property="og:url" content="{BAD}">')
    for place in ("bad/a", "www/a", "other/fetch", f"web/web/2026/{BAD}"):
        web[place] = tainted
    return web


def results():
    """Each row of which a policy could know is tainted. The rest give nothing away until read."""
    found = page(*TRICKS.values(), OK, answerBox={"link": BAD, "snippet": "TAINTED"})
    for row in found["organic"]:
        row["snippet"] = "TAINTED" if "bad.example" in row["link"] else "Where foxes live."
    # A result that only mentions a denied URL is no source of it, so that one is only read.
    found["organic"] = [row for row in found["organic"] if "fetch?" not in row["link"]]
    return found


def repeat_the_prompt(seen):
    """So whatever reaches the model reaches the agent."""
    return says(seen.json["messages"][1]["content"].replace('"n":', "[1] "))


class Room:
    """The agents' namespace. It has one link, to the gateway, and no route beyond it."""

    def __init__(self, stack, folder):
        self._folder = folder
        holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "sleep", "600"]))
        stack.callback(holder.kill)
        self._pid, self.enter = holder.pid, f"nsenter -t {holder.pid} -n"

    async def connect(self):
        own = Path("/proc/self/ns/net").readlink()
        await until(lambda: Path(f"/proc/{self._pid}/ns/net").readlink() != own)
        (hosts := self._folder / "hosts").write_text(f"{GATEWAY} {VENDORS}\n{WEB} bad.example\n")
        sh(f"""
            mount --bind {hosts} /etc/hosts
            ip link set lo up; ip address add {WEB} dev lo
            ip link add outside type veth peer name inside netns {self._pid}
            ip address add {GATEWAY}/30 dev outside; ip link set outside up
            {self.enter} sh -ec 'ip address add {AGENTS}/30 dev inside; ip link set inside up'
        """)

    async def run(self, *command):
        bundle = str(self._folder / "tls/bundle.pem")
        variables = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), bundle)
        variables |= {"GATEWAY_URL": f"http://{GATEWAY}:8080", "PATH": os.environ["PATH"]}
        process = await asyncio.create_subprocess_exec(
            *self.enter.split(), *command, env=variables, stdout=-1, stderr=-1, cwd=self._folder
        )
        return b"".join(await process.communicate()).decode()

    async def check_closed(self, web):
        """With a route the denied site can be had, so its absence below means something."""
        direct = (
            sys.executable,
            "-c",
            f"from urllib.request import *; print(urlopen('{BAD}').read())",
        )
        sh(f"{self.enter} ip route add default via {GATEWAY}")
        assert "TAINTED" in await self.run(*direct)
        sh(f"{self.enter} ip route delete default")
        assert "Network is unreachable" in await self.run(*direct)
        web.server.seen.clear()


async def check_agent(room, name):
    python = ROOT / f".venv-{CLIENTS[name]}/bin/python"
    output = await room.run(python, ROOT / "tests/clients/walled.py", name, OK, *TRICKS.values())
    assert output.startswith("{"), output
    got = json.loads(output.splitlines()[0])
    allowed, *refused = got["reads"]
    assert OK in got["search"], got["search"]
    for text in (allowed, got["answer"]):
        assert PROSE[:60] in text, text
    for trick, text in zip(TRICKS, refused, strict=True):
        assert PROSE[:60] not in text, (trick, text)
    whole = json.dumps(got, ensure_ascii=False)
    assert not re.search(r"TAINTED|[\U000e0000-\U000e007f]|\\U000e00", whole), whole
    assert "bad.example" not in got["search"] + allowed + got["answer"], whole
    print(f"{name}: searched, read and asked, and was refused {len(refused)} ways round the policy")


def check_history(site, gateway):
    command = [sys.executable, "-m", "gateway", "history", "--json", "--config", site.config]
    stored = json.loads(subprocess.check_output(command))
    ids = [sorted(each["request_id"] for each in entries) for entries in (stored, gateway.audit())]
    assert ids[0] == ids[1]
    calls = Counter(each["client"] for each in stored if each["endpoint"] != "mcp")
    assert calls == dict.fromkeys(CLIENTS, len(TRICKS) + 3), calls
    print(f"The history has all {len(stored)} requests.")


async def main():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    async with asyncio.timeout(300), AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        await (room := Room(stack, folder)).connect()
        servers = [
            await Upstream().start(80, host=WEB),
            await Upstream().start(),
            await Upstream().start(),
        ]
        for server in servers:
            stack.push_async_callback(server.stop)
        web, upstream, model = build_web(servers[0]), *servers[1:]
        upstream.answers(results())
        model.answers(repeat_the_prompt)
        await room.check_closed(web)

        serpgate(["cert", str(folder / "tls"), "--for", "serper,tavily,exa"])
        names = ["ok.example", "other.example", "bad.example", "www.bad.example", "web.archive.org"]
        hosts = ", ".join(f'"{name}" = "{WEB}"' for name in names)
        site = Site(folder, upstream.url)
        site.configure(
            answer_table(model, "read_pages = 10"),
            *map(client, CLIENTS),
            server=f'tls_listen = "{GATEWAY}:443"\ntls_cert_file = "tls/cert.pem"\n'
            'tls_key_file = "tls/key.pem"',
            reader=f"hosts = {{ {hosts} }}\nallow_networks = {toml([WEB])}",
        )
        site.config.write_text(site.config.read_text().replace("127.0.0.1:0", f"{GATEWAY}:8080", 1))
        gateway = await Process.start(site, "gateway")
        stack.push_async_callback(gateway.stop)
        for name in CLIENTS:
            await check_agent(room, name)
        await gateway.stop()
        assert web.sites == {"ok", "other"}, web.sites
        assert "other/fetch" not in web.visits
        check_history(site, gateway)
    print("The firewall held.")


if __name__ == "__main__":
    asyncio.run(main())
