from argparse import Namespace

from gateway import server
from gateway.cli import options
from gateway.runtime import Gateway


def run(arguments: Namespace) -> int:
    server.run(server.serve(Gateway(options.loader(arguments))))
    return 0
