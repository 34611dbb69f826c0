from argparse import Namespace
from collections.abc import Iterable
from itertools import islice

import orjson

from gateway.cli import UsageError, options, printable
from gateway.cli.table import print_table
from gateway.core.endpoints import Json
from gateway.history.search import Search, find, find_one

SHOWN = 50


def run(arguments: Namespace) -> int:
    try:
        search = Search.of(options.period(arguments), vars(arguments))
    except ValueError as error:
        raise UsageError(f"--{error}") from None
    limit = arguments.limit or (None if arguments.json else SHOWN)
    with options.history(arguments) as database:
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
    return 0


def _print_array(entries: Iterable[Json]) -> None:
    """One to a line as they are found, since there may be millions."""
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
            print(
                f"  {'called':13}{call['upstream']}: {call['outcome']} in {call['ms']} ms, {cost}"
            )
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
