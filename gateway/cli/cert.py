import json
import shlex
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from gateway.cli import UsageError
from gateway.cli.init import write_new
from gateway.core.endpoints import HOSTS


def run(arguments: Namespace) -> int:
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
    write_new(contents, private=key)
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
    return 0
