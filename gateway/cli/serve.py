import gc
from argparse import Namespace

from gateway.server import process


def run(arguments: Namespace) -> int:
    process.tune_imports()
    from gateway.cli import options, serving

    gateway = serving.build(options.loader(arguments))
    # A library's objects live for ever, and every full collection would visit them.
    gateway.on_import = gc.freeze
    serving.run(serving.serve(gateway))
    return 0
