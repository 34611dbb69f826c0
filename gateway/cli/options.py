"""Reading the --listen, --config and --policy options, which several commands share."""

from argparse import Namespace

from gateway.cli import UsageError
from gateway.config.loader import Loader, find_config
from gateway.config.policies import Policies
from gateway.config.schema import Address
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
