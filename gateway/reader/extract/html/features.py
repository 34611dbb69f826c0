"""What the model knows about each block. No feature depends on the page's address."""

import re
from collections import Counter
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.reader.extract.html.blocks import HEADINGS, Box, Layout

Column = NDArray[np.float64]
Indexes = NDArray[np.intp]

_WITHIN = "main article aside header footer form li table figure blockquote details"
_BIT_OF_TAG = {tag: 1 << bit for bit, tag in enumerate(_WITHIN.split())}
_BITS = np.arange(len(_BIT_OF_TAG))[:, None]
_PARAGRAPH, _H1 = 1, 7
_KIND_OF_TAG = {"p": _PARAGRAPH, "pre": 2, "td": 3, "th": 3, "li": 4, "dd": 4, "dt": 4}
_KIND_OF_TAG |= {"figcaption": 5} | {tag: _H1 + min(int(tag[1]) - 1, 3) for tag in HEADINGS}
_SENTENCE_ENDS = frozenset('.!?。！？”"’)।؟:')
_WORD = re.compile(r"[a-z]{2,20}")
_CAMEL = re.compile(r"[A-Z](?<=[a-z].)")
_MAX_NAMES = 400


def names_of(layout: Layout) -> list[str]:
    """Return each box's tag, class, id, role and itemprop, in lower case."""
    return [
        _names(
            box.tag, (attr := box.element.attr)("class"), attr("id"), attr("role"), attr("itemprop")
        )
        for box in layout.boxes
    ]


@lru_cache(maxsize=4096)
def _names(*names: str | None) -> str:
    joined = " ".join(filter(None, names))[:_MAX_NAMES]
    return (
        joined if joined.islower() else _CAMEL.sub(lambda capital: f"-{capital[0]}", joined).lower()
    )


def name_words(names: str) -> set[str]:
    return set(_WORD.findall(names))


class Features:
    """A page's features."""

    def __init__(self, layout: Layout, title: str, name_scores: list[float]) -> None:
        blocks, boxes, count = layout.blocks, layout.boxes, len(layout.blocks)
        texts = [block.text for block in blocks]
        own = np.array([block.box.index for block in blocks])
        length, size, linked, ends, repeats, titled = (
            np.fromiter(values, np.float64, count)
            for values in (
                map(len, texts),
                # Bytes are a fairer measure than characters of how much Chinese says.
                map(len, map(str.encode, texts)),
                [block.linked for block in blocks],
                [text[-1] in _SENTENCE_ENDS for text in texts],
                map(Counter(texts).__getitem__, texts),
                map(title.__contains__, texts),
            )
        )
        kind = np.array([_KIND_OF_TAG.get(block.box.tag, 0) for block in blocks])
        self.size: Column = size
        self.link_share: Column = linked / length
        self.name_scores: Column = np.array(name_scores, np.float64)
        self._start = np.array([box.start for box in boxes])
        self._end = np.array([box.end for box in boxes])
        larger, within, lowest, highest, nearest, depth = _lineage(boxes, name_scores)

        places, is_heading = np.arange(count), kind >= _H1
        heading = np.maximum.accumulate(places * is_heading)
        titled *= length > 10
        top = int(np.argmax(2 * (kind == _H1) + titled * is_heading))
        prose = size * (1 - self.link_share) * np.where((size > 80) | (ends * size > 30), 1, 0.1)
        all_prose = prose.sum() + 1
        before = np.cumsum(prose) / all_prose
        sizes, links, proses, headings, paragraphs = self.in_boxes(
            np.array([size, size * self.link_share, prose, is_heading, kind == _PARAGRAPH])
        )
        counts, has_top = self._end - self._start, (self._start <= top) & (top < self._end)
        of_boxes: list[NDArray[Any]] = [sizes, proses / all_prose, has_top, nearest]
        of_boxes += [each / (sizes + 1) for each in (links, proses)]
        of_boxes += [each / (counts + 1) for each in (sizes, headings, paragraphs)]

        rows: list[NDArray[Any]] = [size, self.link_share, kind, ends, repeats, titled]
        rows += [places / count, before, places - top, before - before[top]]
        rows += [places - heading, kind[heading]]
        rows += [lowest[own], highest[own], nearest[own], depth[own] - depth[own[np.argmax(prose)]]]
        rows += [np.full(count, each) for each in (all_prose, all_prose / sizes[0])]
        # How far each block is from the smallest box that holds most of the prose.
        for start, end in (self.core(proses, share) for share in (0.5, 0.8)):
            rows.append(places - np.minimum(np.maximum(places, start), end - 1))
        self._of_blocks = np.array(rows, np.float32)
        self._of_boxes = np.array(of_boxes, np.float32)
        self._within = within[own].astype(np.intp)
        self._ancestors = _ancestors(own, larger.astype(np.intp), counts)

    def rows(self, start: int = 0, count: int | None = None) -> NDArray[np.float32]:
        """Return a row for each feature, with a column for each of some blocks."""
        places = np.arange(start, min(start + (count or len(self.size)), len(self.size)))
        parts = [self._of_blocks.take(places, 1), self._within[places] >> _BITS & 1]
        parts += [self._of_boxes.take(each[places], 1) for each in self._ancestors]
        parts += [self._of_blocks[:4].take(places + by, 1, mode="clip") for by in (-2, -1, 1, 2)]
        return np.concatenate(parts, dtype=np.float32)

    def in_boxes(self, values: Column) -> Column:
        """Sum a value of the blocks over each box, or each of several rows of values."""
        running = np.cumulative_sum(values, axis=-1, include_initial=True)
        return np.asarray(running.take(self._end, -1) - running.take(self._start, -1))

    def core(self, sums: Column, share: float) -> tuple[int, int]:
        """Return the range of blocks of the smallest box that holds this share of the sums."""
        box = np.flatnonzero(sums >= share * sums[0])[-1]
        return int(self._start[box]), int(self._end[box])


def _lineage(boxes: list[Box], scores: list[float]) -> Column:
    """Return what each box has from those around it.

    That is: the nearest with more text, the tags that it is within, the lowest and the highest
    score of their names, those scores weighted by nearness, and its depth.
    """
    found: list[tuple[float, ...]] = [(0, 0, 0, 0, 0, 0)]
    for box, score in zip(boxes[1:], scores[1:], strict=True):
        parent = box.parent or box
        larger, within, lowest, highest, nearest, depth = found[parent.index]
        if parent.start != box.start or parent.end != box.end:
            larger, nearest, depth = parent.index, nearest * 0.6, depth + 1
        found.append(
            (
                larger,
                int(within) | _BIT_OF_TAG.get(box.tag, 0),
                score if score < lowest else lowest,
                score if score > highest else highest,
                nearest + score,
                depth,
            )
        )
    return np.fromiter(chain.from_iterable(found), np.float64).reshape(-1, 6).T


def _ancestors(own: Indexes, larger: Indexes, counts: Indexes) -> list[Indexes]:
    """Return each block's 1st, 2nd, 3rd and 5th box, counting only those that add text."""
    first = np.where(counts[own] > 1, own, larger[own])
    second = larger[first]
    third = larger[second]
    return [first, second, third, larger[larger[third]]]
