from argparse import Namespace

from gateway.cli import options, printable
from gateway.records.output import timestamp


def run(arguments: Namespace) -> int:
    loader, held = options.loader(arguments), False
    subscriptions = loader.load_rules()[0].subscriptions.values()
    if arguments.update or arguments.accept:
        loader.refresh_now(subscriptions, accept=arguments.accept)
    for subscription in subscriptions:
        status = subscription.status()
        when = timestamp(status.checked) if status.checked else "never"
        print(printable(f"{subscription.name}: {status.rules:,} rules, checked {when}"))
        if status.problem:
            held = True
            print(printable(f"  held back: it {status.problem}"))
    if not subscriptions:
        print("No policy has a list at a URL.")
    return int(held)
