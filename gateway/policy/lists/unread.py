"""Recognising lines in unsupported formats, so that each is counted under its format's name."""

import re

from gateway.policy.lists.found import RuleList, Skip

_FORMS = (
    (re.compile(r"/|title/|url/"), "regular expression"),
    (re.compile(r".*#[@?$%]{0,2}#"), "cosmetic rule"),
    (re.compile(r".*#[/!]"), "rule on a fragment"),
    (re.compile(r"- |[\w-]+:\Z|['\"].*['\"]: "), "YAML, such as SearXNG's settings"),
)


def read(line: str, number: int, found: RuleList) -> bool:
    for pattern, kind in _FORMS:
        if pattern.match(line):
            raise Skip(kind)
    return False
