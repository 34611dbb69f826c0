"""The `init`, `key` and `cert` commands, which make what a new gateway needs."""

import json
import re
import secrets
import shlex
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from gateway.cli import UsageError
from gateway.config.keys import digest
from gateway.config.schema import NAME_PATTERN, NAME_RULE
from gateway.core.endpoints import HOSTS

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the repository's own config/ and policies/. A checkout has them at its root.
STARTER = _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent


def init(arguments: Namespace) -> None:
    folder = Path(arguments.folder)
    sources = [STARTER / "config" / "gateway.toml", *sorted(STARTER.glob("policies/**/*.*"))]
    _write_new({folder / path.relative_to(STARTER): path.read_bytes() for path in sources})
    config = "" if folder == Path() else f" --config {folder / 'config' / 'gateway.toml'}"
    print("\nNext:\n  export SERPER_API_KEY=...")
    print(f"  serpgate check{config}\n  serpgate serve{config}")


def key(arguments: Namespace) -> None:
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


def cert(arguments: Namespace) -> None:
    if find_spec("cryptography") is None:
        raise UsageError('this needs the tls extra; install it with pip install ".[tls]"')
    import certifi

    from gateway.server.certificates import issue, new_authority

    vendors = dict.fromkeys(name.strip().lower() for name in arguments.vendors.split(","))
    if not vendors.keys() <= HOSTS.keys():
        raise UsageError(f"--for takes any of {','.join(HOSTS)}")
    hosts = [host for name in vendors for host in HOSTS[name]]
    folder = Path(arguments.folder).absolute()
    ca, cert, key, bundle = (folder / f"{name}.pem" for name in ("ca", "cert", "key", "bundle"))
    # The CA's key is never written, so nobody can sign anything more with it.
    authority = new_authority(hosts)
    server = issue(authority, hosts)
    contents = {
        ca: authority.certificate_pem,
        cert: server.certificate_pem,
        key: server.key_pem,
        bundle: authority.certificate_pem + Path(certifi.where()).read_bytes(),
    }
    _write_new(contents, private=key)
    print(f"""
They expire on {server.certificate.not_valid_after_utc:%Y-%m-%d}. Under [server] in gateway.toml:

  tls_listen = "0.0.0.0:443"
  tls_cert_file = {json.dumps(str(cert), ensure_ascii=False)}
  tls_key_file = {json.dumps(str(key), ensure_ascii=False)}

For agents only, point {", ".join(hosts)} at the gateway, and set:

  export SSL_CERT_FILE={shlex.quote(str(bundle))}  # httpx, aiohttp, urllib
  export REQUESTS_CA_BUNDLE={shlex.quote(str(bundle))}  # requests
  export CURL_CA_BUNDLE={shlex.quote(str(bundle))}  # curl
  export NODE_EXTRA_CA_CERTS={shlex.quote(str(ca))}  # Node.js""")


def _write_new(contents: dict[Path, bytes], private: Path | None = None) -> None:
    """Write all the files, or none if any exists. Only its owner may read the `private` one."""
    if taken := [str(path) for path in contents if path.exists() or path.is_symlink()]:
        raise UsageError(f"nothing was written, because this would overwrite: {', '.join(taken)}")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600 if path == private else 0o644, exist_ok=False)
        path.write_bytes(content)
        print(f"wrote {path}")
