import csv
import re
import sys
from argparse import Namespace
from datetime import date, timedelta

import orjson

from gateway.cli import UsageError, options
from gateway.cli.table import print_table
from gateway.core.money import format_dollars, to_dollars
from gateway.history import usage
from gateway.history.totals import Kind, Total

COLUMNS = "name", "requests", "credits", "cost"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(rf"[^a-z(].*|true|false|(?:{_MONTHS})[a-z]*[-.]?\d.*", re.IGNORECASE)


def run(arguments: Namespace) -> int:
    if arguments.csv and arguments.json:
        raise UsageError("give --csv or --json, not both")
    by_day, days = arguments.by == "day", options.period(arguments).days
    with options.history(arguments) as database:
        if by_day:
            totals = usage.by_period(database, Kind.TEAM, days)
        else:
            totals = usage.by_name(database, Kind(arguments.by), days)
    rows = [
        (_name(each, by_day), each.counted, _plain(each.credits), each.cost)
        for each in totals
        if each.counted or each.credits or each.cost
    ]
    if arguments.json:
        shown = [dict(zip(COLUMNS, (*row, to_dollars(cost)), strict=True)) for *row, cost in rows]
        print(orjson.dumps(shown, option=orjson.OPT_INDENT_2).decode())
    elif arguments.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(COLUMNS)
        for name, requests, credits, cost in rows:
            mark = "'" if _NOT_TEXT.fullmatch(name) and not by_day else ""
            writer.writerow([mark + name, requests, credits, format_dollars(cost)])
    else:
        print_table(COLUMNS, [(*row, f"${format_dollars(cost)}") for *row, cost in rows], numbers=3)
    return 0


def _name(total: Total, by_day: bool) -> str:
    return str(date(1970, 1, 1) + timedelta(total.period)) if by_day else total.name or "(no team)"


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
