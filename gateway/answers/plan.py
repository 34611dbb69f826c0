"""From a question to the queries that would answer it. Pure."""

import re

import msgspec
from msgspec import Struct

MAX_QUERY = 400
PROMPT = (
    "Write web search queries that together find what the question needs: as few as will do, and "
    'at most max_queries. Use today and context to make them specific. Reply as {"queries": [...]}.'
)
SCHEMA = {
    "type": "object",
    "properties": {"queries": {"type": "array", "items": {"type": "string"}}},
    "required": ["queries"],
    "additionalProperties": False,
}
_SIMPLE_WORDS = 15
_SIMPLE_CHARACTERS = 120
_JOINING = re.compile(r"\b(?:and|or|vs|versus|than|compar\w*|differ\w*|between)\b", re.IGNORECASE)


class Plan(Struct):
    queries: list[str]


def is_simple(question: str) -> bool:
    short = len(question) <= _SIMPLE_CHARACTERS and len(question.split()) <= _SIMPLE_WORDS
    return short and question.count("?") <= 1 and not _JOINING.search(question)


def queries_in(reply: str, limit: int) -> list[str]:
    """Find the queries in a model's reply, which may have fences or remarks around its JSON."""
    try:
        plan = msgspec.json.decode(reply[reply.find("{") : reply.rfind("}") + 1], type=Plan)
    except msgspec.DecodeError, RecursionError:
        return []
    queries = (" ".join(query.split()) for query in plan.queries)
    return [query for query in dict.fromkeys(queries) if 0 < len(query) <= MAX_QUERY][:limit]
