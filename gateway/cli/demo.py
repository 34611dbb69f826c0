import os
import socket
import tempfile
import textwrap
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from gateway.cli import demo_upstream, options, serving
from gateway.cli.read import read
from gateway.cli.request import own_request
from gateway.cli.search import describe, search, show
from gateway.config.loader import Loader
from gateway.config.schema import Address
from gateway.core.endpoints import SEARCH
from gateway.core.errors import GatewayError
from gateway.policy.policy import Policy
from gateway.query import PageQuery
from gateway.runtime import Gateway
from gateway.server.listener import Listener

_CONFIG = """\
policy_dir = "policies"

[server]
admin_listen = "{admin}"
log_level = "warning"
log_queries = true

[upstreams.made-up]
base_url = "{upstream}"
api_key = "not-a-real-key"

[reader]
ports = [{port}]
allow_networks = ["127.0.0.1"]
hosts = {{ "{site}" = "127.0.0.1" }}
"""
_POLICY = """\
# Edit and save: the next answer follows. Try adding "forum.example".
exclude_domains = ["content-farm.example", "copycat.example"]
"""


def run(arguments: Namespace) -> int:
    # The stand-in is on this machine, where a proxy could not find it.
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory(prefix="serpgate-demo-") as folder:
        serving.run(_demo(Path(folder), options.listen(arguments) or _free(8080)))
    return 0


async def _demo(folder: Path, listen: Address) -> None:
    upstream = Listener(demo_upstream.app, Address("127.0.0.1", 0))
    await upstream.start()
    config, policy = folder / "gateway.toml", folder / "policies" / "default.toml"
    site, port = demo_upstream.SITE, upstream.url.rpartition(":")[2]
    config.write_text(
        _CONFIG.format(upstream=upstream.url, admin=_free(8081), site=site, port=port)
    )
    policy.parent.mkdir()
    policy.write_text(_POLICY)

    gateway = serving.build(Loader(config, listen))
    stop = serving.stop_signal(gateway)
    async with gateway.running(audit=False), serving.listening(gateway) as listeners:
        print("serpgate demo: the real gateway, before a stand-in whose results are made up.\n")
        print(f'Before the policy, "{demo_upstream.QUERY}" finds:')
        for row in demo_upstream.rows():
            print(f"           {describe(row)}")
        print("\nAfter the policy:")
        default = gateway.config.snapshot.policies.by_name["default"]
        with own_request(gateway, default) as request:
            show(await search(gateway, request, SEARCH, demo_upstream.QUERY), request)
        for path in ("timeouts", "moved"):
            await _show_read(gateway, default, f"http://{site}:{port}/{path}")
        body = f'{{"q": "{demo_upstream.QUERY}"}}'
        print(
            "\nAsk it yourself:\n"
            f"  curl -s {listeners['listen'].url}/search -d '{body}'\n"
            f"Edit the policy, and ask again:\n  {policy}\n"
            f"Watch it in the console:\n  {listeners['admin_listen'].url}/\n"
            "Ctrl-C stops it.",
            flush=True,
        )
        await stop.wait()
    await upstream.drain(0)


async def _show_read(gateway: Gateway, policy: Policy, url: str) -> None:
    print(f"\nReading {url}:")
    with own_request(gateway, policy) as request:
        try:
            page = await read(gateway, request, PageQuery(url))
            print(textwrap.indent(page.text.replace("\n\n", "\n"), "  "))
        except GatewayError as error:
            print(f"  stopped at its redirect: {error.message}")


def _free(port: int) -> Address:
    """The usual port, or any if that is taken."""
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return Address("127.0.0.1", port)
    return Address("127.0.0.1", 0)
