"""Telling the parts of a thread's posts apart: their words, their bylines and their buttons."""

import re
from collections import Counter

from gateway.reader.extract.html.blocks import Block, Box, Layout
from gateway.reader.extract.html.threads import Thread

_CONTROLS = re.compile(
    r"(?<![a-z])(?:signature|user-?(?:extras|banner|title)|reactions?|actions?|buttons|controls"
    r"|toolbar|menu|share|badges?|stats|popover|tooltip|profile-[a-z]+|d-none|sr-only)(?![a-z])"
)
_SHORT = 60
_MAX_BYLINE = 20
_PROSE = "p", "pre", "blockquote"


class PostParts:
    def __init__(self, layout: Layout, names: list[str], thread: Thread) -> None:
        self.controls: set[int] = set()
        """The indexes of the blocks that are buttons, signatures and the like."""
        self.bylines: dict[Block, bool] = {}
        """The blocks above a post's words, each with whether it goes on the line of the last."""
        self.signed: set[int] = set()
        """The indexes of the blocks that name an author."""
        if not (posts := {post: own for post, own in thread.posts.items() if own}):
            return
        self._blocks = blocks = layout.blocks
        self._words = {post: max(own, key=self._weight) for post, own in posts.items()}
        self._named = self._named_controls(layout, names, thread)
        repeats = Counter(text for own in posts.values() for text in {blocks[i].text for i in own})
        self._repeated = {text for text, n in repeats.items() if n >= max(2, 0.4 * len(posts))}
        for post, own in posts.items():
            self._take_apart(post, own, thread.authors.get(post))

    def _weight(self, index: int) -> int:
        """Weigh a block as a post's words. A sentence or a paragraph outweighs a label."""
        block = self._blocks[index]
        is_prose = block.box.tag in _PROSE or block.text[-1] in ".!?。"
        return (len(block.text) - block.linked) * (10 if is_prose else 1)

    def _named_controls(self, layout: Layout, names: list[str], thread: Thread) -> set[int]:
        found: set[int] = set()
        for box, own in zip(layout.boxes, names, strict=True):
            inside = range(box.start, box.end)
            post = thread.owners[box.start] if 0 < len(inside) < 20 else None
            if post and box.index > post.index and _CONTROLS.search(own):
                found.update(inside if self._words[post] not in inside else ())
        return found

    def _take_apart(self, post: Box, own: list[int], author: str | None) -> None:
        blocks, words = self._blocks, self._words[post]
        naming = [index for index in own if author and author in blocks[index].text]
        signed = min(naming, key=self._named.__contains__, default=words)
        self.signed.update([signed] if signed != words else ())
        # The body is all around the words, short of the author. Nothing in it is a control.
        body = blocks[words].box
        while body.parent and body.parent.index > post.index and body.parent.start > signed:
            body = body.parent
        if signed >= words:
            body = blocks[words].box.parent or body
        seen = set()
        for index in own:
            block = blocks[index]
            is_label = self._is_label(block) or block.text in seen or block.text == author
            in_body = body.start <= index < body.end and body is not post
            is_spare = index in self._named or (is_label and (block.linked or not in_body))
            if (
                is_spare
                and index not in (words, signed)
                and block.box.tag not in ("pre", "td", "th")
            ):
                self.controls.add(index)
            seen.add(block.text if index < body.start else "")
        shown = (index for index in own[:_MAX_BYLINE] if author and index not in self.controls)
        for place, index in enumerate(shown):
            block = blocks[index]
            is_date = block.linked == len(block.text) and re.search(r"\d", block.text)
            is_short = len(block.text) <= _SHORT and "\n" not in block.text
            if index == words or not (is_short and (index < body.start or is_date)):
                break
            self.bylines[block] = place > 0

    def _is_label(self, block: Block) -> bool:
        text = block.text
        if len(text) == 1:
            return not text.isdigit() and block.box.tag not in _PROSE
        return len(text) < _SHORT and text in self._repeated and not re.search(r"[\d.!?]", text)
