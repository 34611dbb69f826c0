from argparse import Namespace

from gateway.cli import options, serving
from gateway.runtime import Gateway


def run(arguments: Namespace) -> int:
    serving.run(serving.serve(Gateway(options.loader(arguments))))
    return 0
