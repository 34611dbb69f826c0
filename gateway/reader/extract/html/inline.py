"""Writing the text within a block: its links, emphasis and code."""

import re
from contextlib import suppress

import ada_url

from gateway.reader.extract.html.blocks import LINE_BREAK, Block, Mark, collapsed

_BACKTICKS = re.compile(r"`+")
_ANCHOR_SIGNS = "#", "¶", "§", "🔗", "\u200b"
_PLAIN_URL = re.compile(r"https?://[a-z0-9.-]++/[\w%/?&=+,.:~-]*+", re.ASCII)
_SPACES = f" \t\r\n\xa0{LINE_BREAK}"


class Inline:
    def __init__(self, url: str, base: str) -> None:
        self._url = url
        self._base = base

    def write(self, block: Block) -> tuple[str, str]:
        """Return a block as plain text and as Markdown. Both have their code in backticks."""
        if not block.marks:
            return block.text, block.text
        plain, rich = block.parts.copy(), block.parts.copy()
        changed = False
        for mark in block.marks:
            spaced = "".join(rich[mark.start : mark.end])
            if not (text := spaced.strip(_SPACES)):
                continue
            before, _, after = spaced.partition(text)
            marked = self._marked(mark, text)
            # After a `!`, a link would be an image.
            if marked[:1] == "[" and mark.start and rich[mark.start - 1].endswith("!"):
                before = before or " "
            blanks = [""] * (mark.end - mark.start - 1)
            rich[mark.start : mark.end] = [before + marked + after, *blanks]
            if mark.kind == "`" or not marked:
                code = "".join(plain[mark.start : mark.end]).strip(_SPACES)
                plain[mark.start : mark.end] = [
                    before + (marked and code_span(code)) + after,
                    *blanks,
                ]
                changed = True
        return collapsed(plain) if changed else block.text, collapsed(rich)

    def _marked(self, mark: Mark, text: str) -> str:
        if mark.kind == "`":
            # A link that is all of the code goes around it, where it stays a link.
            if link := re.fullmatch(r"\[([^\[\]`]++)\](\(http\S++)", text):
                return f"[{code_span(link[1])}]{link[2]}"
            return code_span(" ".join(mark.element.text.split()))
        if mark.kind != "a":
            is_plain = mark.kind == "button" or LINE_BREAK in text
            return text if is_plain else f"{mark.kind}{text}{mark.kind}"
        href = mark.element.attr("href") or "#"
        if text in _ANCHOR_SIGNS and "#" in href:
            return ""
        if not (target := self._target(href)):
            return text
        if "`" not in text and ("[" in text or "]" in text or "\\" in text):
            text = re.sub(r"[][\\]", r"\\\g<0>", text)
        return f"[{text.replace(LINE_BREAK, ' ')}]({target})"

    def _target(self, href: str) -> str | None:
        """Return a link's address, or None if it leads to no other page."""
        if _PLAIN_URL.fullmatch(href):
            return href
        with suppress(ValueError):
            link = "" if href.startswith("#") else ada_url.join_url(self._base, href)
            if link.startswith(("http:", "https:", "mailto:")):
                if link.count("(") != link.count(")") or ")(" in link:
                    link = link.replace("(", "%28").replace(")", "%29")
                link = link.replace("\\", "%5C").replace(" ", "%20")
                return None if link.startswith(f"{self._url}#") else link
        return None


def code_span(code: str) -> str:
    if "`" not in code:
        return f"`{code}`"
    ticks = backticks_around(code)
    return f"{ticks} {code} {ticks}"


def backticks_around(code: str) -> str:
    """Return a run of backticks that is longer than any in the code."""
    return "`" * (max(map(len, _BACKTICKS.findall(code)), default=0) + 1)
