"""Starting servers on one core, and loading them from the other."""

import hashlib
import http.client
import json
import os
import re
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.replies import DENIED

ROOT = Path(__file__).parents[1]
RELEASE = "3d13bea"
BIN = Path(sys.executable).parent
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
KEY = "sk-benchmark-0123456789abcdef"
HEADERS = {
    "authorization": f"Bearer {KEY}",
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
}
# Made-up names must not be looked up.
OFF = "enabled = false"
POLICY = f"exclude_domains = {json.dumps(DENIED)}"


@dataclass
class Target:
    """A running server, what to ask it, and what a right answer holds."""

    process: subprocess.Popen
    port: int
    folder: Path
    path: str = "/search"
    body: str = '{"q": "how to tune @"}'
    expect: str = '"link"'
    forbid: str = ""
    scheme: str = "http"
    method: str = "POST"
    """Under load. With GET, `body` is the query string."""
    headers: tuple[str, ...] = ()
    seconds_to_answer: float = 0

    def but(self, **changes):
        return replace(self, **changes)

    def ask(self, method="POST", path=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            body = self.body.replace("@", secrets.token_hex(4)) if method == "POST" else None
            connection.request(method, path or self.path, body, HEADERS)
            answer = connection.getresponse()
            text = answer.read().decode()
        assert answer.status == 200, text
        return text

    def megabytes(self, field="VmHWM"):
        """Its peak resident memory, or with VmRSS the present."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6

    def start_load(self, connections, seconds):
        settings = {"BODY": self.body, "EXPECT": self.expect, "FORBID": self.forbid}
        settings["METHOD"] = self.method
        headers = [*(f"{name}: {value}" for name, value in HEADERS.items()), *self.headers]
        command = [
            *("wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "20"),
            *("-s", Path(__file__).with_name("load.lua"), *(f"-H{header}" for header in headers)),
            f"{self.scheme}://127.0.0.1:{self.port}{self.path}",
        ]
        environment = os.environ | settings | {"RUN": secrets.token_hex(3)}
        return subprocess.Popen(pinned(LOAD_CORE, command), env=environment, stdout=subprocess.PIPE)

    def load(self, connections, seconds):
        result = finish(self.start_load(connections, seconds))
        time.sleep(min(result["median_ms"] / 1000, 2))
        self.settle()
        return result

    def settle(self):
        """Wait out the requests that the load left behind, which would slow the next server."""
        stat, before = Path(f"/proc/{self.process.pid}/stat"), -100
        for _ in range(300):
            ticks = sum(map(int, stat.read_text().split()[13:15]))
            if ticks - before <= 2:
                return
            before = ticks
            time.sleep(0.1)


def finish(load):
    return json.loads(load.communicate()[0].splitlines()[-1])


def pinned(core, command):
    return ["taskset", "-c", str(core), *map(str, command)]


def asgi(server, factory, port):
    options = {"granian": "--interface asgi", "uvicorn": "--http httptools --no-access-log"}
    common = f"--loop uvloop --port {port} --factory {factory}"
    return [BIN / server, *options[server].split(), *common.split()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Rig(ExitStack):
    """Everything that it starts ends with it."""

    def __init__(self, rounds, seconds):
        super().__init__()
        self.rounds, self.seconds = rounds, seconds

    def __enter__(self):
        super().__enter__()
        self.upstream_port = free_port()
        command = [sys.executable, "-m", "benchmarks.upstream", self.upstream_port]
        self.direct = self.start(command, self.upstream_port, core=LOAD_CORE, path="/serper/0/0/")
        return self

    def upstream(self, kind="serper", size=0, delay_ms=0):
        return f"http://127.0.0.1:{self.upstream_port}/{kind}/{size}/{delay_ms}"

    def folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def spawn(self, command, folder, core=SERVER_CORE, env=()):
        # Logs go to a real file, so that writing them is part of what is measured.
        with (folder / "output").open("wb") as output:
            process = subprocess.Popen(
                pinned(core, command),
                cwd=folder,
                env=os.environ | {"NO_PROXY": "127.0.0.1", "PYTHONPATH": str(ROOT)} | dict(env),
                stdout=output,
                stderr=output,
            )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def start(self, command, port, folder=None, core=SERVER_CORE, env=(), **asking):
        folder, started = folder or self.folder(), time.monotonic()
        target = Target(self.spawn(command, folder, core, env), port, folder, **asking)
        while target.process.poll() is None and time.monotonic() < started + 120:
            with suppress(ConnectionError):
                assert target.expect in target.ask()
                return target.but(seconds_to_answer=time.monotonic() - started)
            time.sleep(0.01)
        raise RuntimeError((folder / "output").read_text())

    def site(
        self, upstreams=None, policy=POLICY, server="", clients=1, files=(), reader=OFF, admin=0
    ):
        """Files for serpgate as shipped: keys, limits, a policy, the cache and metrics."""
        folder = self.folder()
        config = [
            f'policy_dir = "policies"\n[server]\nadmin_listen = "127.0.0.1:{admin}"\n{server}',
            f"[reader]\n{reader}",
            upstreams or self.table("main"),
        ]
        for number, key in enumerate([KEY, *map(str, range(1, clients))]):
            digest = hashlib.sha256(key.encode()).hexdigest()
            limits = "requests_per_minute = 100_000_000\nrequests_per_day = 1_000_000_000"
            config.append(f'[clients.c{number}]\nkey_sha256 = "{digest}"\n{limits}')
        (folder / "policies").mkdir()
        texts = {"gateway.toml": "\n".join(config), "policies/default.toml": policy}
        for name, text in (texts | dict(files)).items():
            (folder / name).write_text(text)
        return folder

    def table(self, name, provider="serper", kind=None, size=0, delay_ms=0, scraper=True):
        url = self.upstream(kind or provider, size, delay_ms)
        scrape = f'scrape_base_url = "{url}"\n' if provider == "serper" and scraper else ""
        settings = f'provider = "{provider}"\nbase_url = "{url}"\n{scrape}max_retries = 2\n'
        return f'[upstreams.{name}]\n{settings}api_key = "upstream-key-0123456789"\n'

    def serpgate(self, folder=None, server="hypercorn", build=ROOT, **asking):
        """`build` is the folder that holds the package."""
        folder, port = folder or self.site(), free_port()
        own = [BIN / "serpgate", "serve", "--listen", f"127.0.0.1:{port}"]
        command = (
            own if server == "hypercorn" else asgi(server, "gateway.app:create_tuned_app", port)
        )
        environment = {"SERPGATE_CONFIG": str(folder / "gateway.toml"), "PYTHONPATH": str(build)}
        return self.start(command, port, folder, env=environment, forbid="//denied", **asking)

    def released(self, server):
        """The last release, from this repository's history."""
        build = self.folder()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", build], input=archive, check=True)
        return self.serpgate(server=server, build=build)

    def bare(self, server="hypercorn", **asking):
        port = free_port()
        own = [sys.executable, "-m", "benchmarks.bare", port]
        command = own if server == "hypercorn" else asgi(server, "benchmarks.bare:create_app", port)
        return self.start(command, port, env={"UPSTREAM": self.upstream()}, **asking)

    def plain(self):
        folder, port = self.folder(), free_port()
        (folder / "hypercorn.toml").write_text("keep_alive_max_requests = 1_000_000_000")
        command = [BIN / "hypercorn", "--config", folder / "hypercorn.toml", "--workers", "0"]
        command += ["-k", "uvloop", "--backlog", "4096", "--bind", f"127.0.0.1:{port}"]
        environment = {"UPSTREAM": self.upstream()}
        return self.start([*command, "benchmarks.plain:app"], port, folder, env=environment)

    def litellm(self):
        folder, port = self.folder(), free_port()
        tool = {"search_provider": "serper", "api_base": self.upstream(), "api_key": "key"}
        config = {
            "search_tools": [{"search_tool_name": "web", "litellm_params": tool}],
            "general_settings": {"master_key": KEY},
            "litellm_settings": {"telemetry": False},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        command = [ROOT / ".venv-litellm/bin/litellm", "--config", folder / "config.yaml"]
        return self.start(
            [*command, "--host", "127.0.0.1", "--port", port],
            port,
            folder,
            env={"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
            path="/v1/search/web",
            body='{"query": "how to tune @"}',
            expect='"url"',
        )

    def nginx(self, delay_ms=0):
        folder, port = self.folder(), free_port()
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; error_log stderr;
            events {{ worker_connections 8192; }}
            http {{
                access_log off; keepalive_requests 1000000000;
                {"".join(f"{kind}_temp_path {folder};" for kind in kinds)}
                upstream back {{ server 127.0.0.1:{self.upstream_port}; keepalive 2048; }}
                server {{
                    listen 127.0.0.1:{port} backlog=4096;
                    location / {{
                        proxy_pass http://back/serper/0/{delay_ms}/;
                        proxy_http_version 1.1; proxy_set_header Connection "";
                    }}
                }}
            }}""")
        return self.start(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"], port, folder)

    def redis(self):
        port = free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        command += ["--maxmemory", "256mb", "--maxmemory-policy", "volatile-ttl"]
        process = self.spawn(command, self.folder(), LOAD_CORE)
        time.sleep(0.5)
        return process, f'redis_url = "redis://127.0.0.1:{port}"'

    def compare(self, targets, connections=64, seconds=None, rounds=None):
        """Medians of interleaved runs, after one to warm up. Errors are summed."""
        for target in targets.values():
            target.load(connections, 2)
        runs = {name: [] for name in targets}
        for _ in range(rounds or self.rounds):
            for name, target in targets.items():
                runs[name].append(target.load(connections, seconds or self.seconds))
        return {
            name: {key: statistics.median(run[key] for run in own) for key in own[0]}
            | {"errors": sum(run["errors"] for run in own)}
            for name, own in runs.items()
        }

    def compare_closely(self, targets):
        """Many short runs, for differences that are smaller than the machine's drift."""
        return self.compare(targets, seconds=max(self.seconds // 2, 1), rounds=5 * self.rounds)
