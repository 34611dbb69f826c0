"""Keeps the suite on this machine. Any other connection is stopped, and fails the test."""

import os
import socket
import sys
import threading

from gateway.config.schema import is_loopback

attempts = []


def arm():
    sys.addaudithook(_audit)
    # Native code and child processes are out of the hook's sight, but they obey these.
    proxy = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_record, args=(proxy,), daemon=True).start()
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        os.environ[name] = os.environ[name.lower()] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost,::1"


def _audit(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host and not is_loopback(host):
        attempts.append(host)
        raise ConnectionRefusedError(f"tests stay on loopback, and {host} is not")


def _record(proxy):
    while True:
        with proxy.accept()[0] as connection:
            attempts.append(connection.recv(200).partition(b"\r\n")[0].decode())
