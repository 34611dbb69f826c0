"""The `history`, `usage` and `replay` commands, which read the stored requests."""

import csv
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

import orjson

from gateway.cli import UsageError, options
from gateway.cli.output import print_json, print_table, printable
from gateway.config.files import MAX_TOML_BYTES
from gateway.core.endpoints import Json
from gateway.core.money import format_dollars, to_dollars
from gateway.history.database import Database, HistoryError
from gateway.history.period import Period
from gateway.history.replay import CHANGES, Replay
from gateway.history.search import Search, batches, find, find_one, lines, size_of
from gateway.history.totals import Kind, Total
from gateway.history.usage import by_name, by_period
from gateway.policy.policy import Policy

SHOWN_REQUESTS = 50
SHOWN_CHANGES = 20
USAGE_COLUMNS = "name", "requests", "credits", "cost"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(rf"[^a-z(].*|true|false|(?:{_MONTHS})[a-z]*[-.]?\d.*", re.IGNORECASE)
_DRAFT = "(draft)"
_BAR_WIDTH = 30


def history(arguments: Namespace) -> None:
    try:
        search = Search.of(_period(arguments), vars(arguments))
    except ValueError as error:
        raise UsageError(f"--{error}") from None
    limit = arguments.limit or (None if arguments.json else SHOWN_REQUESTS)
    with _database(arguments) as database:
        found = find_one(database, search) if search.id else islice(find(database, search), limit)
        if arguments.json:
            _print_array(found)
        elif not (entries := list(found)):
            print("No request matches.")
        elif search.id:
            _print_request(entries[0])
        else:
            header = "time", "id", "client", "endpoint", "outcome", "query"
            print_table(header, [_summary(entry) for entry in entries])


def _print_array(entries: Iterable[Json]) -> None:
    """Print a JSON array one entry at a time, since there may be millions."""
    separator = "[\n"
    for entry in entries:
        print(separator, orjson.dumps(entry).decode(), sep="", end="")
        separator = ",\n"
    print("[]" if separator == "[\n" else "\n]")


def _summary(entry: Json) -> list[object]:
    head = [entry[name] for name in ("time", "request_id", "client", "endpoint")]
    return [*head, _outcome(entry), entry.get("query", "")[:60]]


def _outcome(entry: Json) -> str:
    if entry["code"]:
        return f"{entry['status']} {entry['code']}"
    counts = ("delivered", "filtered", "unresolved", "cut", "would_remove")
    parts = [f"{entry[name]} {name.replace('_', ' ')}" for name in counts if entry.get(name)]
    return ", ".join(parts) or str(entry["status"])


def _print_request(entry: Json) -> None:
    for name, value in entry.items():
        if not isinstance(value, list | dict) and value is not None:
            print(f"{name:16}{printable(value)}")
    for found in entry.get("guard", ()):
        print(f"{'guard':16}{found['action']} {found['kind']}")
    in_rows = {(row["host"], row["rule"]) for step in entry["steps"] for row in step["rows"]}
    for step in entry["steps"]:
        print(f"\n/{step['endpoint']} {step.get('outcome', '')}".rstrip())
        for call in step["attempts"]:
            cost = f"{call['credits']:g} credits, ${call['cost']:g}"
            outcome = f"{call['outcome']} in {call['ms']} ms"
            print(f"  {'called':13}{call['upstream']}: {outcome}, {cost}")
        for row in step["rows"]:
            _print_row(row["verdict"], row)
        for row in step.get("would_remove", ()):
            _print_row("would remove", row)
    if others := [each for each in entry["refused"] if (each["host"], each["rule"]) not in in_rows]:
        print("\nElsewhere in the reply")
        for each in others:
            _print_row("refused", each)
    for name, text in entry["policy_text"].items():
        print(f"\n{printable(name)}, as it was")
        for number, line in enumerate(text.splitlines(), 1):
            print(f"{number:4}  {printable(line)}")


def _print_row(verdict: str, row: Json) -> None:
    print(printable(f"  {verdict:13}{row.get('link') or row['host'] or '-'}: {row['rule']}"))


def usage(arguments: Namespace) -> None:
    if arguments.csv and arguments.json:
        raise UsageError("give --csv or --json, not both")
    by_day, days = arguments.by == "day", _period(arguments).days
    with _database(arguments) as database:
        if by_day:
            totals = by_period(database, Kind.TEAM, days)
        else:
            totals = by_name(database, Kind(arguments.by), days)
    rows = [
        (_usage_label(each, by_day), each.counted, _int_if_whole(each.credits), each.cost)
        for each in totals
        if each.counted or each.credits or each.cost
    ]
    if arguments.json:
        priced = [(*row, to_dollars(cost)) for *row, cost in rows]
        print_json([dict(zip(USAGE_COLUMNS, row, strict=True)) for row in priced])
    elif arguments.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(USAGE_COLUMNS)
        for name, requests, credits, cost in rows:
            mark = "'" if _NOT_TEXT.fullmatch(name) and not by_day else ""
            writer.writerow([mark + name, requests, credits, format_dollars(cost)])
    else:
        cells = [(*row, f"${format_dollars(cost)}") for *row, cost in rows]
        print_table(USAGE_COLUMNS, cells, numbers=3)


def _usage_label(total: Total, by_day: bool) -> str:
    return str(date(1970, 1, 1) + timedelta(total.period)) if by_day else total.name or "(no team)"


def _int_if_whole(number: float) -> float:
    return int(number) if number == int(number) else number


def replay(arguments: Namespace) -> None:
    # Leave the processor to any gateway that is running on this machine.
    os.nice(15)
    trial = Replay(_drafts(arguments))
    search = Search(_period(arguments), client=arguments.client)
    with _database(arguments) as database:
        total, done = size_of(database, search), 0
        for batch in batches(database, search):
            trial.add(lines(batch, search))
            done += batch.requests
            if arguments.progress or sys.stderr.isatty():
                _print_progress(done / total)
    if arguments.json:
        print_json(trial.report())
    else:
        _print_report(trial.report())


def _drafts(arguments: Namespace) -> Callable[[str], Policy | None]:
    """Load the draft. Return a look-up from a policy's name to what would replace it, if any."""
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


def _print_progress(share: float) -> None:
    bar = f"[{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {int(share * 100)}%"
    print(bar, end="\r" if share < 1 else "\n", file=sys.stderr, flush=True)


def _print_report(report: Json) -> None:
    counts = ", ".join(f"{report[change]:,} {change.replace('_', ' ')}" for change in CHANGES)
    print(f"Of {report['rows']:,} rows in {report['requests']:,} requests: {counts}.")
    for kind in ("host", "client"):
        if rows := report[f"by_{kind}"]:
            print()
            header = [kind, *(change.replace("_", " ") for change in CHANGES)]
            print_table(header, [list(row.values()) for row in rows[:SHOWN_CHANGES]], numbers=3)
        if len(rows) > SHOWN_CHANGES:
            print("... and more, which --json lists")
    if report["undecided"]:
        print("\nAn undecided row hangs on something that was not stored, such as its path.")


def _period(arguments: Namespace) -> Period:
    try:
        return Period.parse(arguments.since, arguments.until)
    except ValueError as error:
        raise UsageError(f"--{error}") from None


@contextmanager
def _database(arguments: Namespace) -> Iterator[Database]:
    if (storage := options.loader(arguments).load_history()) is None:
        raise UsageError("the history is turned off; remove history.enabled = false")
    try:
        with Database.reading(storage) as database:
            yield database
    except HistoryError as error:
        raise UsageError(error) from None
