"""The `explain` command, which judges URLs and queries without calling an upstream."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from copy import replace

import orjson

from gateway.api.protocols.serper import parse_query
from gateway.cli import UsageError, options
from gateway.cli.output import print_json, printable
from gateway.config.routes import Upstream
from gateway.core.endpoints import ENDPOINTS, Endpoint, Json
from gateway.core.errors import ConfigError
from gateway.policy.explain import explain as explain_url
from gateway.policy.guard import Action, findings_in, redacted
from gateway.policy.policy import Policy


def explain(arguments: Namespace) -> None:
    if not arguments.urls and arguments.query is None:
        raise UsageError("give a URL to judge, or --query to see what would be sent")
    policies, routes, faults = options.loader(arguments).load_rules()
    name = arguments.policy or policies.default_name
    # Faults are only warnings, unless they kept this very policy from loading.
    if name in policies.names and name not in policies.by_name:
        raise ConfigError(faults)
    for fault in faults:
        print(f"warning: {fault}", file=sys.stderr)
    policy, endpoint = options.policy(arguments, policies), ENDPOINTS[arguments.endpoint]
    report: Json = {"urls": [explain_url(policy, endpoint, url) for url in arguments.urls]}
    if arguments.query is not None:
        upstreams = routes[policy.name][endpoint].upstreams
        report["sent"] = _planned_calls(arguments.query, policy, endpoint, upstreams)

    if arguments.json:
        print_json(report)
        return
    for entry in report["urls"]:
        print(printable(f"{entry['verdict']:9}{entry['url']}"))
        print(printable(f"{'':9}{entry['reason']}"))
    for sent in report.get("sent", ()):
        parameters = orjson.dumps(sent["parameters"]).decode()
        print(printable(f"{'sent':9}{sent['upstream']} {sent['path']} {parameters}"))


def _planned_calls(
    text: str, policy: Policy, endpoint: Endpoint, upstreams: Sequence[Upstream]
) -> list[Json]:
    """List what each upstream would be sent for a query, after redaction and steering."""
    steering = policy.for_endpoint(endpoint).steering
    query = parse_query(endpoint, {"q": text.strip()})
    found = [each for each in findings_in(query.text, policy.guard) if each.action > Action.REPORT]
    query = replace(query, text=redacted(query.text, found), safe=policy.safe_search)
    return [
        {
            "upstream": upstream.name,
            "path": exchange.path,
            "parameters": orjson.loads(exchange.body) if exchange.body else exchange.query,
        }
        for upstream in upstreams
        for exchange in upstream.provider.plan_search([query], [steering], upstream.model)
    ]
