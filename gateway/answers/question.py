"""A question, and its answer."""

from collections.abc import Sequence

from msgspec import Struct

from gateway.query import Query


class Question(Struct, frozen=True):
    query: Query
    """Its text is the question. The rest applies to every search that is made for it."""
    context: str = ""


class Source(Struct, frozen=True, order=True):
    n: int
    title: str
    link: str
    text: str
    """What the model is shown. In an answer, the one passage that best supports it."""


class Evidence(Struct, frozen=True):
    question: Question
    queries: Sequence[str]
    sources: Sequence[Source]
    failed: Sequence[str] = ()
    """What could not be searched or read, in words."""


class Answer(Struct, frozen=True):
    text: str
    mode: str
    """`model` or `extract`."""
    sources: Sequence[Source]
    """The sources that it cites."""
