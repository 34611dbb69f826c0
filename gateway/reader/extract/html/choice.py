"""Choosing a page's content: the model's guess at each block, corrected where structure is sure."""

import re

import numpy as np
from numpy.typing import NDArray

from gateway.reader.extract.html.blocks import HEADINGS, LISTS, Box, Layout
from gateway.reader.extract.html.features import Column, Features
from gateway.reader.extract.html.model import Model
from gateway.reader.extract.html.tables import Rows
from gateway.reader.extract.html.threads import Thread

Kept = NDArray[np.bool_]

THRESHOLD = 0.45
CAUTION = 2
SHORT_PAGE = 1000
"""Bytes of text. The model has seen few pages with less, so these lose only sure furniture."""
ARTICLE = 1000
"""Bytes of content outside the posts. With less, a so-called article is a thread."""
FURNITURE = -1.5
"""The score of a box's names."""
MAX_BANNER = 300
GAP = 6
"""Blocks."""
_BANNER = re.compile(r"cookie-?(?:banner|bar|notice)|consent|newsletter|share-|-share|social")
_NOTES = re.compile(r"(?<![a-z])(?:(?:foot|end|side)-?notes?|references|reflist)(?![a-z])")
_TITLE_PARTS = re.compile(r" [-|:·–—»] ")
_PART = re.compile(r"tabpanel|tab-pane|faq")
_LABELS = HEADINGS | {"summary", "dt", "caption"}


class Choice:
    def __init__(self, layout: Layout, title: str, names: list[str], model: Model) -> None:
        self._layout = layout
        self._title = title
        self._names = names
        self._features: Features = model.features(layout, title, names)
        self._guess: Column = model.predict(self._features)

    def kept(
        self, tables: dict[Box, Rows], thread: Thread, controls: set[int], *, is_article: bool
    ) -> list[bool]:
        kept = self._guess >= self._threshold()
        furniture = self._furniture(kept, thread)
        if self._features.size.sum() < SHORT_PAGE:
            kept |= ~furniture
        kept &= ~furniture
        self._keep_posts(kept, thread, is_article)
        self._keep_structures(kept, furniture, tables)
        self._fill_gaps(kept, furniture)
        self._keep_whole(kept, tables, thread)
        self._keep_headings(kept, furniture)
        kept[list(controls)] = False
        self._keep_title(kept)
        return list(kept.tolist())

    def _threshold(self) -> float:
        """Return a lower threshold the less sure the model is, since a loss is worse than noise."""
        order = np.argsort(-self._guess)
        sizes = self._features.size[order]
        found = np.cumsum(self._guess[order] * sizes)
        best_f1 = np.max(2 * found / (np.cumsum(sizes) + found[-1]))
        return float(min(THRESHOLD * best_f1**CAUTION, self._guess.max() / 2))

    def _furniture(self, kept: Kept, thread: Thread) -> Kept:
        """Find the blocks in banners, and in boxes that both the model and their names refuse."""
        features = self._features
        sizes, chosen = features.in_boxes(features.size), features.in_boxes(features.size * kept)
        found = np.zeros_like(kept)
        is_named = (features.name_scores < FURNITURE) & (sizes < sizes[0] / 2)
        for index in np.flatnonzero(is_named).tolist():
            box = self._layout.boxes[index]
            is_banner = sizes[index] < MAX_BANNER and _BANNER.search(self._names[index])
            if (is_banner or not chosen[index]) and not (
                box in thread.posts or self._is_section(box)
            ):
                found[box.start : box.end] = True
        return found

    def _is_section(self, box: Box) -> bool:
        """Say whether a box has only an id, which is then the subject that its heading names."""
        first, subject = self._layout.blocks[box.start], box.element.attr("id") or "?"
        if first.box.tag not in HEADINGS or box.element.attr("class") not in (None, "section"):
            return False
        return re.split(r"[-_ ]", subject.lower())[0] in first.text.lower()

    def _keep_posts(self, kept: Kept, thread: Thread, is_article: bool) -> None:
        own = [index for indexes in thread.posts.values() for index in indexes]
        size = self._features.size
        if own and not (is_article and size[kept].sum() - size[own][kept[own]].sum() > ARTICLE):
            kept[own] = True

    def _keep_structures(self, kept: Kept, furniture: Kept, tables: dict[Box, Rows]) -> None:
        """Keep the code, tables, notes, sections and closed parts that are among the content."""
        features, layout = self._features, self._layout
        start, end = features.core(features.in_boxes(features.size * kept), 0.9)
        for box in layout.boxes:
            if box.tag in ("main", "article") and box.start <= start and end <= box.end:
                start, end = box.start, box.end
                break
        for box in layout.boxes if layout.notes else ():
            if box.element.attr("id") in layout.notes and box.end - box.start < 20:
                kept[box.start : box.end] = True
        for index in np.flatnonzero(features.in_boxes(1.0 - kept)).tolist():
            box, names = layout.boxes[index], self._names[index]
            if not start <= box.start < end:
                continue
            own = slice(box.start, box.end)
            if box.tag == "pre" or (("note" in names or "ref" in names) and _NOTES.search(names)):
                kept[own] |= box.tag == "pre" or box.end - box.start < (end - start) * 0.9
            elif (
                box in tables
                or box.tag == "details"
                or _PART.search(names)
                or self._is_section(box)
            ):
                is_menu = self._link_share(own) > (0.8 if box in tables else 0.5)
                kept[own] |= ~(furniture[own] | is_menu)

    def _fill_gaps(self, kept: Kept, furniture: Kept) -> None:
        """Keep a short run of blocks between two kept paragraphs of the same box."""
        blocks, chosen = self._layout.blocks, np.flatnonzero(kept)
        steps = np.diff(chosen)
        for place in np.flatnonzero((steps > 1) & (steps <= GAP + 1)).tolist():
            before, after = chosen[place : place + 2].tolist()
            around = blocks[before].box.parent, blocks[after].box.parent
            if any(box and box.start <= before and after < box.end for box in around):
                gap = slice(before + 1, after)
                kept[gap] |= ~furniture[gap] & (self._guess[gap] > 0.05)

    def _keep_whole(self, kept: Kept, tables: dict[Box, Rows], thread: Thread) -> None:
        """Keep all of a table or a plain list, if a fair part of it is kept."""
        features = self._features
        share = features.in_boxes(features.size * kept) / (features.in_boxes(features.size) + 1e-9)
        for index in np.flatnonzero((share > 0) & (share < 0.9999)).tolist():
            box = self._layout.boxes[index]
            if box in tables:
                kept[box.start : box.end] = share[index] > 0.1
            elif box.tag in LISTS or box.tag in ("blockquote", "p"):
                is_plain = box.end - box.start <= 3 * len(box.element) and box not in thread.frames
                kept[box.start : box.end] |= is_plain and share[index] > 0.4

    def _keep_headings(self, kept: Kept, furniture: Kept) -> None:
        """Keep the heading or label of what is kept."""
        blocks = self._layout.blocks
        for index in np.flatnonzero(kept[1:] & ~kept[:-1] & ~furniture[:-1]).tolist():
            while index >= 0 and not kept[index] and blocks[index].box.tag in _LABELS:
                kept[index], index = True, index - 1

    def _keep_title(self, kept: Kept) -> None:
        """Keep the heading that the page's title repeats, or else the first block that has it."""
        subject = max(_TITLE_PARTS.split(self._title), key=len)
        if len(subject) > 10:
            blocks = self._layout.blocks
            having = [index for index, block in enumerate(blocks) if subject in block.text]
            headings = [index for index in having if blocks[index].box.tag in HEADINGS]
            kept[(headings or (having if len(subject) > 30 else []))[:1]] = True

    def _link_share(self, blocks: slice) -> float:
        size = self._features.size[blocks]
        return float(size @ self._features.link_share[blocks] / size.sum())
