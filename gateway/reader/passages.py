"""The parts of a page that answer a query, by BM25 over pieces of a few sentences. Pure."""

import math
import re
import string
from collections.abc import Sequence

from gateway.core.turns import pause

DEFAULT_CHARACTERS = 1500
GAP = "\n\n…\n\n"
_PIECE = 480
_MAX_TERMS = 64
_K1, _B = 1.2, 0.75

# Scripts that put no spaces between words are matched by pairs of characters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TERM = re.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\w\u0900-\u0dff])+)")
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("_", "") + "\n\t‘’“”–—", " "))
_BREAKS = ("\n\n", "\n", ". ", "。", "? ", "! ", "？", "！", "। ", "; ", "，", " ")


def best_passages(text: str, query: str, limit: int) -> str:
    """Choose at most `limit` characters, in page order. If nothing matches, choose the start."""
    if len(text) <= limit:
        return text
    spans = _spans(text, min(_PIECE, limit))
    scores = _scores([text[start:end] for start, end in spans], _terms(query))
    chosen, room = [], limit + len(GAP)
    for index in sorted(range(len(spans)), key=scores.__getitem__, reverse=True)[: limit // 10 + 1]:
        start, end = spans[index]
        if end - start + len(GAP) <= room:
            chosen.append((start, end))
            room -= end - start + len(GAP)
    joined: list[list[int]] = []
    for start, end in sorted(chosen):
        if joined and joined[-1][1] == start:
            joined[-1][1] = end
        else:
            joined.append([start, end])
    return GAP.join(text[start:end].strip() for start, end in joined)


def ranked_passages(texts: Sequence[str], query: str) -> list[tuple[int, str]]:
    """List every passage of these texts, with its text's index, best first. None spans a gap."""
    passages = [
        (index, passage)
        for index, text in enumerate(texts)
        for part in text.split(GAP)
        for start, end in _spans(part, _PIECE)
        if (passage := part[start:end].strip())
    ]
    scores = _scores([passage for _, passage in passages], _terms(query))
    return [passages[n] for n in sorted(range(len(passages)), key=lambda n: -scores[n])]


def _spans(text: str, size: int) -> list[tuple[int, int]]:
    """Cut the text into spans, each ending at the strongest break in its latter part."""
    spans, start = [], 0
    while start < len(text):
        pause()
        end = start + size
        if end < len(text):
            for mark in _BREAKS:
                if (found := text.rfind(mark, start + size // 3, end)) >= 0:
                    end = found + len(mark)
                    break
        spans.append((start, min(end, len(text))))
        start = end
    return spans


def _terms(query: str) -> list[str]:
    """List the strings to count in a piece whose punctuation has become spaces."""
    terms: list[str] = []
    for unspaced, word in _TERM.findall(query.casefold()):
        if unspaced:
            terms += (unspaced[i : i + 2] for i in range(max(len(unspaced) - 1, 1)))
        elif len(word) > 4 and not word.isdigit():
            # The start of a long word stands for its other forms.
            terms.append(word[: max(len(word) - 3, 5)])
        else:
            terms.append(
                f" {word} " if word.isascii() and not _HAS_UNSPACED.search(query) else word
            )
    return list(dict.fromkeys(terms))[:_MAX_TERMS]


def _scores(pieces: list[str], terms: list[str]) -> list[float]:
    counts: list[dict[int, int]] = [{} for _ in terms]
    for index, text in enumerate(pieces):
        pause()
        piece = f" {text.casefold().translate(_PUNCTUATION)} "
        for term, found in zip(terms, counts, strict=True):
            if count := piece.count(term):
                found[index] = count
    scores, usual = [0.0] * len(pieces), sum(map(len, pieces)) / max(len(pieces), 1)
    for found in counts:
        pause()
        rarity = math.log(1 + (len(pieces) - len(found) + 0.5) / (len(found) + 0.5))
        for index, count in found.items():
            length = 1 - _B + _B * len(pieces[index]) / usual
            scores[index] += rarity * count * (_K1 + 1) / (count + _K1 * length)
    return scores
