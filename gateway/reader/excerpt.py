"""The part of a page that was asked for."""

from gateway.core.endpoints import Json
from gateway.query import PageRequest
from gateway.reader.passages import DEFAULT_CHARACTERS, best_passages


def excerpt(blocks: Json, request: PageRequest) -> tuple[Json, int | None]:
    """The blocks with their text cut, and the index to go on from if any is left."""
    blocks, start, next_index = dict(blocks), request.start, None
    for name in ("text", "markdown"):
        if type(text := blocks.get(name)) is not str:
            continue
        if request.question:
            limit = request.max_characters or DEFAULT_CHARACTERS
            blocks[name] = best_passages(text[start:], request.question, limit)
        else:
            end = start + (request.max_characters or len(text))
            blocks[name] = text[start:end]
            next_index = end if end < len(text) else next_index
    return blocks, next_index
