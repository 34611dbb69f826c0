"""The words by which requests can be found, besides their error codes."""

CLUES = {
    "ok": b'"code":null',
    "failed": b'"code":"',
    "filtered": b'"refused":[{',
    "reported": b'"would_refuse":',
}
"""With what a stored line must hold, to be worth parsing."""


def outcomes_of(code: str | None, filtered: bool, reported: bool) -> list[str]:
    words = ["failed", code] if code else ["ok"]
    if filtered:
        words.append("filtered")
    if reported:
        words.append("reported")
    return words
