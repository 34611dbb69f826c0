"""A question, and its answer."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.query import Query


class Question(NamedTuple):
    query: Query
    """Its text is the question. The rest applies to every search that is made for it."""
    context: str = ""


class Source(NamedTuple):
    n: int
    title: str
    link: str
    text: str
    """What the model is shown. In an answer, the one passage that best supports it."""


class Evidence(NamedTuple):
    question: Question
    queries: Sequence[str]
    sources: Sequence[Source]
    failed: Sequence[str] = ()
    """What could not be searched or read, in words."""


class Answer(NamedTuple):
    text: str
    mode: str
    """`model` or `extract`."""
    sources: Sequence[Source]
    """Only those that it cites."""
