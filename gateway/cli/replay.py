import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import orjson

from gateway.cli import UsageError, options
from gateway.cli.table import print_table
from gateway.config.files import MAX_TOML_BYTES
from gateway.core.endpoints import Json
from gateway.history.replay import CHANGES, Replay
from gateway.history.search import Search, batches, lines, size_of
from gateway.policy.policy import Policy

SHOWN = 20
_DRAFT = "(draft)"
_BAR = 30


def run(arguments: Namespace) -> int:
    if sys.platform != "win32":
        # A gateway on this machine comes first.
        os.nice(15)
    replay = Replay(_drafts(arguments))
    search = Search(options.period(arguments), client=arguments.client)
    with options.history(arguments) as database:
        total, done = size_of(database, search), 0
        for batch in batches(database, search):
            replay.add(lines(batch, search))
            done += batch.requests
            if arguments.progress or sys.stderr.isatty():
                _show_progress(done / total)
    if arguments.json:
        print(orjson.dumps(replay.report(), option=orjson.OPT_INDENT_2).decode())
    else:
        _show(replay.report())
    return 0


def _drafts(arguments: Namespace) -> Callable[[str], Policy | None]:
    loader, replaced = options.loader(arguments), arguments.policy
    pasted = arguments.file == "-"
    source = sys.stdin.buffer.read(MAX_TOML_BYTES + 1) if pasted else Path(arguments.file)
    if isinstance(source, bytes) and len(source) > MAX_TOML_BYTES:
        raise UsageError("the draft is larger than 8 MiB")
    policies = loader.load_draft(replaced or _DRAFT, source).by_name
    if not replaced:
        return lambda _: policies[_DRAFT]
    heirs = {n: p for n, p in policies.items() if any(each.name == replaced for each in p.layers)}
    return heirs.get


def _show_progress(share: float) -> None:
    bar = f"[{'#' * int(share * _BAR):{_BAR}}] {int(share * 100)}%"
    print(bar, end="\r" if share < 1 else "\n", file=sys.stderr, flush=True)


def _show(report: Json) -> None:
    counts = ", ".join(f"{report[change]:,} {change.replace('_', ' ')}" for change in CHANGES)
    print(f"Of {report['rows']:,} rows in {report['requests']:,} requests: {counts}.")
    for kind in ("host", "client"):
        if rows := report[f"by_{kind}"]:
            print()
            header = [kind, *(change.replace("_", " ") for change in CHANGES)]
            print_table(header, [list(row.values()) for row in rows[:SHOWN]], numbers=3)
        if len(rows) > SHOWN:
            print("... and more, which --json lists")
    if report["undecided"]:
        print("\nAn undecided row hangs on something that was not stored, such as its path.")
