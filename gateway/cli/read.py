from argparse import Namespace

import orjson

from gateway.api.protocols.serper import render_page
from gateway.cli import options, printable, serving
from gateway.cli.request import own_request
from gateway.core.errors import GatewayError
from gateway.policy.explain import as_link
from gateway.query import PageQuery
from gateway.request import Request
from gateway.result import Page
from gateway.runtime import Gateway
from gateway.steps import summarize


def run(arguments: Namespace) -> int:
    gateway = serving.build(options.loader(arguments))
    policy = options.policy(arguments, gateway.config.snapshot.policies)
    query = PageQuery(as_link(arguments.url), question=arguments.query)

    async def once() -> None:
        async with gateway.running(audit=False, serving=False):
            with own_request(gateway, policy) as request:
                page = await read(gateway, request, query)
        if arguments.json:
            reply = render_page(page, request.snapshot)
            print(orjson.dumps(reply, option=orjson.OPT_INDENT_2).decode())
        else:
            print("\n".join(map(printable, page.text.splitlines())))

    serving.run(once())
    return 0


async def read(gateway: Gateway, request: Request, query: PageQuery) -> Page:
    """Read a page. A refusal names its rule, which an agent would not be told."""
    try:
        (page,) = await gateway.reader.read(request, [query])
    except GatewayError as error:
        for host, reason in list(summarize(request.steps).refused)[:1]:
            error.message += f" ({host}: {reason})" if host else ""
        raise
    return page
