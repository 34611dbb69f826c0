"""Moving preferred rows up and demoted rows down."""

from typing import Any

from gateway.policy.decisions import Decisions


def ranked(kept: list[Any], decisions: Decisions) -> list[Any]:
    """Stable. The decisions move too, so that they still say which rows the cut takes."""
    ranks = [verdict.rank for _, _, verdict in decisions.rows if verdict.allowed]
    if not any(ranks):
        return kept
    decisions.rows.sort(key=lambda row: row[2].rank)
    rows = (kept[index] for index in sorted(range(len(kept)), key=ranks.__getitem__))
    return [
        {**row, "position": position} if type(row) is dict and "position" in row else row
        for position, row in enumerate(rows, 1)
    ]
