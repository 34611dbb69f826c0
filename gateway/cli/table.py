"""Printing rows in columns."""

from collections.abc import Sequence

from gateway.cli import printable


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], numbers: int = 0) -> None:
    """The last `numbers` columns are set to the right."""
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
