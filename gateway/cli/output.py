"""Printing for a terminal: untrusted text, JSON and tables."""

from collections.abc import Sequence

import orjson


def printable(text: object) -> str:
    """Replace control characters, so that untrusted text cannot move the cursor or start a line."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def print_json(content: object) -> None:
    print(orjson.dumps(content, option=orjson.OPT_INDENT_2).decode())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], numbers: int = 0) -> None:
    """Print rows in columns. The last `numbers` columns are right-aligned."""
    lines = [[_cell(each) for each in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = "<" * (len(header) - numbers) + ">" * numbers
    for line in lines:
        cells = zip(line, sides, widths, strict=True)
        print("  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    return "-" if value is None else printable(value)
