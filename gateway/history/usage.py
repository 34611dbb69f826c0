"""Read the stored totals, grouped by name or by period."""

from gateway.history.database import Database
from gateway.history.totals import SUMS, Kind, Total

_COLUMNS = ", ".join(f"sum({name})" for name in SUMS) + ", max(slowest)"


def by_name(
    database: Database,
    kind: Kind,
    periods: tuple[int, int],
    order: str = "cost",
    limit: int = 10**9,
) -> list[Total]:
    """Sum each name's totals from the first period to the last. The highest `order` is first."""
    rows = database.run(
        f"SELECT name, {_COLUMNS} FROM serpgate_totals WHERE kind = ? AND period BETWEEN ? AND ?"
        f" GROUP BY name ORDER BY sum({order}) DESC, sum(counted) DESC, name LIMIT ?",
        *(kind.value, *periods, limit),
    )
    return [_total(kind, periods[0], name, sums) for name, *sums in rows]


def by_period(database: Database, kind: Kind, periods: tuple[int, int]) -> list[Total]:
    rows = database.run(
        f"SELECT period, {_COLUMNS} FROM serpgate_totals WHERE kind = ? AND period BETWEEN ? AND ?"
        " GROUP BY period ORDER BY period",
        *(kind.value, *periods),
    )
    return [_total(kind, period, "", sums) for period, *sums in rows]


def _total(kind: Kind, period: int, name: str, sums: list[float]) -> Total:
    # PostgreSQL sums whole numbers as decimals, and sums of fractions of a credit drift.
    numbers = [round(each, 6) if type(each) is float else int(each) for each in sums]
    return Total(kind, period, name, *numbers)  # type: ignore[arg-type]
