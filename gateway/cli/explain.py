import sys
from argparse import Namespace
from copy import replace

import orjson

from gateway.api.protocols.serper_fields import parse_query
from gateway.cli import UsageError, options, printable
from gateway.core.endpoints import ENDPOINTS, Json
from gateway.core.errors import ConfigError
from gateway.policy.explain import explain
from gateway.policy.guard import Action, findings_in, redacted


def run(arguments: Namespace) -> int:
    if not arguments.urls and arguments.query is None:
        raise UsageError("give a URL to judge, or --query to see what would be sent")
    policies, routes, faults = options.loader(arguments).load_rules()
    if (
        name := arguments.policy or policies.default_name
    ) in policies.names and name not in policies.by_name:
        raise ConfigError(faults)
    for fault in faults:
        print(f"warning: {fault}", file=sys.stderr)
    policy, endpoint = options.policy(arguments, policies), ENDPOINTS[arguments.endpoint]
    report: Json = {"urls": [explain(policy, endpoint, url) for url in arguments.urls]}
    if arguments.query is not None:
        steering = policy.for_endpoint(endpoint).steering
        query = parse_query(endpoint, {"q": arguments.query.strip()})
        text = redacted(
            query.text,
            [f for f in findings_in(query.text, policy.guard) if f.action > Action.REPORT],
        )
        query = replace(query, text=text, safe=policy.safe_search)
        report["sent"] = [
            {
                "upstream": upstream.name,
                "path": exchange.path,
                "parameters": orjson.loads(exchange.body) if exchange.body else exchange.query,
            }
            for upstream in routes[policy.name][endpoint].upstreams
            for exchange in upstream.provider.plan_search([query], [steering], upstream.model)
        ]

    if arguments.json:
        print(orjson.dumps(report, option=orjson.OPT_INDENT_2).decode())
        return 0
    for entry in report["urls"]:
        print(printable(f"{entry['verdict']:9}{entry['url']}"))
        print(printable(f"{'':9}{entry['reason']}"))
    for sent in report.get("sent", ()):
        parameters = orjson.dumps(sent["parameters"]).decode()
        print(printable(f"{'sent':9}{sent['upstream']} {sent['path']} {parameters}"))
    return 0
