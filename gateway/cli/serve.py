"""The `serve` command."""

import gc
from argparse import Namespace

import uvloop

from gateway.server import process


def serve(arguments: Namespace) -> None:
    # This must come before the rest of the gateway is imported.
    process.tune_imports()
    from gateway.cli import options, serving

    gateway = serving.build(options.loader(arguments))
    # A library's objects live for ever, and every full collection would visit them.
    gateway.on_import = gc.freeze
    uvloop.run(serving.serve(gateway))
