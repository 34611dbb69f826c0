"""Options that several commands share."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.cli import UsageError
from gateway.config.loader import Loader, find_config
from gateway.config.policies import Policies
from gateway.config.schema import Address
from gateway.history.database import Database, HistoryError
from gateway.history.period import Period
from gateway.policy.policy import Policy


def listen(arguments: Namespace) -> Address | None:
    try:
        return Address.parse(given) if (given := getattr(arguments, "listen", None)) else None
    except ValueError as error:
        raise UsageError(f"--listen {error}") from None


def loader(arguments: Namespace) -> Loader:
    return Loader(find_config(arguments.config), listen(arguments))


def policy(arguments: Namespace, policies: Policies) -> Policy:
    found = policies.by_name.get(arguments.policy or policies.default_name)
    if found is None:
        setting = "--policy" if arguments.policy else "default_policy, or else --policy,"
        raise UsageError(f"{setting} must be one of: {', '.join(policies.by_name)}")
    return found


def period(arguments: Namespace) -> Period:
    try:
        return Period.parse(arguments.since, arguments.until)
    except ValueError as error:
        raise UsageError(f"--{error}") from None


@contextmanager
def history(arguments: Namespace) -> Iterator[Database]:
    if (storage := loader(arguments).load_history()) is None:
        raise UsageError("the history is turned off; remove history.enabled = false")
    try:
        with Database.reading(storage) as database:
            yield database
    except HistoryError as error:
        raise UsageError(error) from None
