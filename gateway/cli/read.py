from argparse import Namespace

import orjson

from gateway.api.protocols.serper import render_page
from gateway.cli import options, printable, serving
from gateway.cli.request import own_request
from gateway.core.errors import GatewayError
from gateway.policy.explain import as_link
from gateway.query import PageRequest
from gateway.records.sums import totals_of
from gateway.request import RequestContext
from gateway.result import Page
from gateway.runtime import Gateway


def run(arguments: Namespace) -> int:
    gateway = serving.build(options.loader(arguments))
    policy = options.policy(arguments, gateway.config.snapshot.policies)
    request = PageRequest(as_link(arguments.url), question=arguments.query)

    async def once() -> None:
        async with gateway.running(audit=False, history=False):
            with own_request(gateway, policy) as context:
                page = await read(gateway, context, request)
        if arguments.json:
            reply = render_page(page, context.snapshot)
            print(orjson.dumps(reply, option=orjson.OPT_INDENT_2).decode())
        else:
            print("\n".join(map(printable, page.text.splitlines())))

    serving.run(once())
    return 0


async def read(gateway: Gateway, context: RequestContext, request: PageRequest) -> Page:
    """A refusal names its rule, which an agent is not told."""
    try:
        (page,) = await gateway.reader.read(context, [request])
    except GatewayError as error:
        for host, reason in list(totals_of(context.steps).refused)[:1]:
            error.message += f" ({host}: {reason})" if host else ""
        raise
    return page
