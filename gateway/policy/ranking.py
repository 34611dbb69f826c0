"""Moving preferred rows up and demoted rows down."""

from typing import Any

from gateway.policy.decisions import Decisions


def ranked(kept: list[Any], decisions: Decisions) -> list[Any]:
    """Sort the kept rows by rank, stably. `decisions.rows` is sorted too, to stay in step."""
    ranks = [verdict.rank for _, _, verdict in decisions.rows if verdict.allowed]
    if not any(ranks):
        return kept
    decisions.rows.sort(key=lambda row: row[2].rank)
    rows = (kept[index] for index in sorted(range(len(kept)), key=ranks.__getitem__))
    return [
        {**row, "position": position} if type(row) is dict and "position" in row else row
        for position, row in enumerate(rows, 1)
    ]
