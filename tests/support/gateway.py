"""The real gateway on a real socket: in this process, or as the installed command."""

import asyncio
import hashlib
import json
import os
import signal
import sys
from contextlib import suppress
from types import SimpleNamespace

import httpx
from prometheus_client.parser import text_string_to_metric_families
from pyreqwest.client import ClientBuilder
from pyreqwest.compatibility.httpx import HttpxTransport

from gateway.config.files import Files
from gateway.config.loader import Loader
from gateway.records.audit import audit_entry
from tests.support import until

KEY = "upstream-key-0123456789abcdef"
NO_READER = "enabled = false"
SCRAPER = '[routes]\nscrape = ["main"]'
DENY = 'exclude_domains = ["bad.example"]'


def client(name, *settings):
    """A `[clients]` table whose key is `key-NAME`."""
    digest = hashlib.sha256(f"key-{name}".encode()).hexdigest()
    return "\n".join([f"[clients.{name}]", f'key_sha256 = "{digest}"', *settings, ""])


def upstream_table(name, url, *settings, key=KEY):
    lines = [f"[upstreams.{name}]", f'base_url = "{url}"', *settings]
    return "\n".join([*lines, f'api_key = "{key}"' if key else "", ""])


class Site:
    """A folder of the operator's files."""

    def __init__(self, folder, url):
        self.folder = folder
        self.url = url
        self.config = folder / "gateway.toml"
        self.policy = folder / "policies" / "default.toml"
        self.write(self.policy, DENY)
        self.configure()

    def write(self, path, content):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def configure(self, *tables, server="", main="", upstreams=None, ttl=0, reader=NO_READER):
        scrape = f'scrape_base_url = "{self.url}"'
        sections = [
            'policy_dir = "policies"',
            f'[server]\nlisten = "127.0.0.1:0"\nadmin_listen = "127.0.0.1:0"\n{server}',
            f"[cache]\nttl_seconds = {ttl}",
            f"[reader]\n{reader}",
            upstreams or upstream_table("main", self.url, scrape, main),
        ]
        if reader == NO_READER and not upstreams and "[routes]" not in "".join(tables):
            sections.insert(1, SCRAPER)
        self.write(self.config, "\n".join([*sections, *tables]))

    def load(self):
        return Loader(self.config).load(Files())


class Caller:
    def __init__(self, url, admin_url=None):
        self.url, self.admin_url = url, admin_url
        self.port = int(url.rpartition(":")[2])
        transport = HttpxTransport(ClientBuilder().follow_redirects(False).build())
        self.http = httpx.AsyncClient(base_url=url, transport=transport, timeout=30)

    async def post(self, path, body, client=None, **options):
        headers = {"x-api-key": f"key-{client}"} if client else {}
        headers |= options.pop("headers", {})
        return await self.http.post(path, json=body, headers=headers, **options)

    async def search(self, q="query", client=None, headers=None, **parameters):
        return await self.post("/search", {"q": q, **parameters}, client, headers=headers or {})

    async def links(self, q="query", client=None, **parameters):
        response = await self.search(q, client, **parameters)
        assert response.status_code == 200, response.text
        return [row["link"] for row in response.json()["organic"]]

    async def statuses(self, count, client=None):
        """Of this many distinct searches, all at once."""
        searches = (self.search(f"query {n}", client) for n in range(count))
        return [response.status_code for response in await asyncio.gather(*searches)]

    async def ready(self, **parameters):
        return (await self.http.get("/readyz", params=parameters)).json()

    async def admin(self, path, **options):
        return await self.http.get(self.admin_url + path, **options)

    async def metric(self, name, **labels):
        families = text_string_to_metric_families((await self.admin("/metrics")).text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"serpgate_{name}" and labels.items() <= sample.labels.items()
        )

    async def raw(self, data):
        """Send these bytes; return the status and JSON of the reply."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(data)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length: ")[2].split()[0])
            return int(head.split()[1]), json.loads(await reader.readexactly(length) or b"null")
        finally:
            writer.transport.abort()


class Running(Caller):
    def __init__(self, gateway, listeners, site):
        super().__init__(listeners["listen"].url, listeners["admin_listen"].url)
        self.gateway, self.listeners, self.site = gateway, listeners, site
        self._entries, record = [], gateway.record
        gateway.record = lambda each: (record(each), self._entries.append(audit_entry(each)))

    @property
    def last(self):
        """The latest request, as the audit log has it."""
        return self.audit()[-1]

    def audit(self):
        return [SimpleNamespace(**entry) for entry in self._entries]

    async def stored(self):
        """Wait until every request so far is in the history."""
        path = f"/api/requests?id={self.last.request_id}"

        async def there():
            return (await self.admin(path)).json().get("requests")

        await until(there)

    async def after(self, change):
        """Make a change to the files, and wait for the reload, applied or refused."""
        before = self.gateway.config.reloads.total()
        change()
        await until(lambda: self.gateway.config.reloads.total() > before)

    async def edit(self, path, content):
        await self.after(lambda: self.site.write(path, content))

    async def edit_policy(self, content):
        await self.edit(self.site.policy, content)

    async def reconfigure(self, *tables, **options):
        await self.after(lambda: self.site.configure(*tables, **options))

    @property
    def faults(self):
        return "\n".join(map(str, self.gateway.config.faults))


class Process(Caller):
    """`serpgate serve`, with its output in files."""

    @classmethod
    async def start(cls, site, name, stdout=None, env=(), under=()):
        out, err = site.folder / "out" / f"{name}.out", site.folder / "out" / f"{name}.err"
        out.parent.mkdir(exist_ok=True)
        with out.open("wb") as audit, err.open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *under,
                *(sys.executable, "-m", "gateway", "serve", "--config", site.config),
                stdout=stdout or audit,
                stderr=log,
                env=os.environ | dict(env),
            )
        await until(lambda: "is live" in err.read_text() or process.returncode is not None, 60)
        assert process.returncode is None, err.read_text()
        messages = (json.loads(line)["message"] for line in err.read_text().splitlines())
        urls = dict(message.split(": ", 1) for message in messages if "listen: " in message)
        self = cls(urls["listen"], urls.get("admin_listen"))
        self.process, self.out, self.err, self.urls = process, out, err, urls
        return self

    def audit(self):
        return [json.loads(line) for line in self.out.read_text().splitlines()]

    async def stop(self, how=signal.SIGTERM):
        with suppress(ProcessLookupError):
            self.process.send_signal(how)
        return await self.process.wait()
