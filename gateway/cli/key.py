import json
import re
import secrets
from argparse import Namespace

from gateway.cli import UsageError
from gateway.config.keys import digest
from gateway.config.schema import NAME_PATTERN, NAME_RULE


def run(arguments: Namespace) -> int:
    name = arguments.name
    if not re.fullmatch(NAME_PATTERN, name, re.ASCII):
        raise UsageError(f"a client {NAME_RULE}")
    key = f"sg_{secrets.token_urlsafe(32)}"
    print(f"The key for {name}. It is stored nowhere, so copy it now:\n\n  {key}\n")
    print("Add this to gateway.toml:\n")
    print(f"[clients.{json.dumps(name) if re.search('[.@]', name) else name}]")
    print(f'key_sha256 = "{digest(key).hex()}"')
    if arguments.policy:
        print(f"policy = {json.dumps(arguments.policy, ensure_ascii=False)}")
    return 0
