"""Finding the posts of a thread: boxes that repeat, each with its author and its words."""

import re
from collections import Counter, defaultdict

from turbohtml import Element

from gateway.reader.extract.html.blocks import HEADINGS, LISTS, Box, Layout

_POST_NAME = re.compile(
    r"(?:.*[^a-z])?(comment|answer|reply|comtr|question|post|postbit|posting|message|msg)"
    r"(?:[-_]*(?:item|container|wrapper|wrap|row|node|entry|legacy|block|thread|card"
    r"|(body|text|content|msg)))?[-_]*[0-9]*"
)
_MAY_NAME_A_POST = re.compile("comment|answer|reply|comtr|question|post|message|msg|article")
_NEEDS_NO_AUTHOR = "comment", "answer", "reply", "comtr"
_AUTHOR = (
    "[itemprop=author], [rel=author], [class*=author i], [class*=username i], "
    "[class*=user-name i], [class*=poster i], a[class*=user i], cite.fn, a[href*='/user'], "
    "a[href*='/u/'], a[href*='user?'], a[href*=member], a[href*=profile], a[href*='/@'], "
    "a[href^='/~']"
)
_MAX_GROUPS = 30
_MAX_WIDENING = 8
_PIXELS_PER_LEVEL = 40


class Thread:
    """A page's posts. Most pages have none."""

    def __init__(self, layout: Layout, names: list[str]) -> None:
        """`names` has the tag, class, id and role of each box."""
        self.posts: dict[Box, list[int]] = {}
        """Each post, with the indexes of the blocks that are its own and not its replies'."""
        self.authors: dict[Box, str] = {}
        self.owners: list[Box | None] = [None] * len(layout.blocks)
        """The innermost post around each block."""
        self.depths: dict[Box, int] = {}
        """How many replies deep each post with an author is."""
        self.frames: set[Box] = set()
        """The boxes around posts. Their bullets and indents would only add to the posts' own."""
        self._layout = layout
        self._names = names
        groups: defaultdict[tuple[str, bool, str, str], list[Box]] = defaultdict(list)
        kinds = {each: _post_names(each) for each in filter(_MAY_NAME_A_POST.search, set(names))}
        for box, own in zip(layout.boxes[1:], names[1:], strict=True) if kinds else ():
            for name in kinds.get(own, ()):
                groups[*name, box.tag] += [box] if box.end > box.start else []
        # A question is a post only once there are answers, and a post's body only without a post.
        largest = sorted(groups, key=lambda key: -_covered(groups[key]))[:_MAX_GROUPS]
        for key in sorted(largest, key=lambda key: (key[0] == "question", key[1])):
            self._consider(key[0], key[1], groups[key])
        for index, post in enumerate(self.owners if self.posts else ()):
            if post:
                self.posts[post].append(index)
        self._nest()

    def _consider(self, word: str, is_body: bool, boxes: list[Box]) -> None:
        """Add a group of like boxes as posts, if that is what they are."""
        boxes = [box for box in boxes if box not in self.posts]
        if not boxes or (is_body and any(self.owners[box.start] for box in boxes)):
            return
        if len(boxes) > 1 and not self.owners[boxes[-1].start]:
            boxes = self._widened(boxes)
        elif len(boxes) == 1 and (is_body or word not in (*_NEEDS_NO_AUTHOR, "question")):
            return
        if self._are_parts(boxes) or 2 * sum(map(self._is_teaser, boxes)) > len(boxes):
            return
        authors = {box: author for box in boxes if (author := _author(box.element))}
        if word in _NEEDS_NO_AUTHOR:
            is_thread = len(boxes) > 1 or bool(authors)
        else:
            is_thread = 2 * len(authors) > len(boxes) and (len(boxes) > 1 or bool(self.posts))
        if is_thread:
            self.authors |= authors
            self.posts |= {box: [] for box in boxes}
            for post in sorted(self.posts, key=lambda box: box.index):
                self.owners[post.start : post.end] = [post] * (post.end - post.start)

    def _widened(self, boxes: list[Box]) -> list[Box]:
        """Return the largest like boxes that each begin with one of these.

        A post's byline, or its replies, are often beside the box that is named as the post.
        """
        chains: list[dict[tuple[str, ...], Box]] = []
        for before, first in zip([None, *boxes], boxes, strict=False):
            chains.append(chain := {})
            box, path = first.parent, tuple[str, ...]()
            while box and len(path) < _MAX_WIDENING and (not before or box.index > before.index):
                chain[path := (*path, box.tag)] = box
                box = box.parent
        shared = (
            path
            for path in reversed(chains[1])
            if path[-1] not in LISTS and all(path in chain for chain in chains)
        )
        return [chain[widest] for chain in chains] if (widest := next(shared, ())) else boxes

    def _are_parts(self, boxes: list[Box]) -> bool:
        """Say whether these are parts of posts that are already known, and not replies to them."""
        holders = Counter(self.owners[box.start] for box in boxes)
        if None in holders:
            return any(box in self.posts or self.owners[box.end - 1] for box in boxes[1:])
        if any(_author(box.element) is None for box in boxes[:5]):
            return True
        opening = sum(post.start == box.start for box in boxes if (post := self.owners[box.start]))
        one_each = max(holders.values()) == 1 and len(holders) == len(self.posts) > 2
        return 2 * opening > len(boxes) or one_each

    def _is_teaser(self, box: Box) -> bool:
        """Say whether it is headed by a link to another page, as an entry in a list of them is."""
        for block in self._layout.blocks[box.start : min(box.end, box.start + 6)]:
            if block.linked > max(15 if block.box.tag in HEADINGS else 30, 0.9 * len(block.text)):
                link = next((mark.element for mark in block.marks if mark.kind == "a"), None)
                if link and "#" not in (link.attr("href") or "#") and not link.matches(_AUTHOR):
                    return True
        return False

    def _nest(self) -> None:
        around: list[Box] = []
        for post in sorted(self.authors, key=lambda box: box.index):
            while around and around[-1].after <= post.index:
                around.pop()
            if self.posts[post]:
                self.depths[post] = len(around) or _stated_depth(post.element)
                around.append(post)
            box = post.parent
            while box and box not in self.frames:
                self.frames.add(box)
                box = box.parent


def _post_names(names: str) -> set[tuple[str, bool, str]]:
    """Return each name for a post: its word, whether it names only the body, and all of it."""
    matches = (_POST_NAME.fullmatch(name) for name in names.split() if len(name) < 60)
    found = {(each[1], bool(each[2]), each[0].rstrip("0123456789")) for each in matches if each}
    return found or ({("post", True, "article")} if names.split()[0] == "article" else set())


def _covered(boxes: list[Box]) -> int:
    """Count the blocks in some boxes, which are in order and may be nested."""
    total = end = 0
    for box in boxes:
        total, end = total + max(0, box.end - max(box.start, end)), max(end, box.end)
    return total


def _author(post: Element) -> str | None:
    if given := post.attr("data-author") or post.attr("author"):
        return given
    if (first := post.select_one(_AUTHOR)) is None:
        return None
    # The first is often a picture, or one letter in a circle.
    if len(name := next(first.stripped_strings, "")) > 1:
        return name
    names = (next(each.stripped_strings, "") for each in post.select(_AUTHOR)[:5])
    return next((each for each in names if len(each) > 1), name or None)


def _stated_depth(post: Element) -> int:
    """Return the depth of a reply that is only indented, and not inside what it replies to."""
    spacer = post.select_one("td.ind")
    image = spacer and spacer.select_one("img")
    level = post.attr("depth") or post.attr("data-depth") or (spacer and spacer.attr("indent"))
    if given := re.fullmatch(r"[0-9]{1,4}", level or (image and image.attr("width")) or ""):
        return int(given[0]) // (1 if level else _PIXELS_PER_LEVEL)
    return 0
