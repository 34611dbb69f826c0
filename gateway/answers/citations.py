"""Checking a model's text as it streams: only a source may be cited or linked to. Pure."""

import re
from collections.abc import Sequence
from copy import replace

from gateway.answers.question import Source
from gateway.policy.invisible import visible
from gateway.reader.passages import ranked_passages

MARKER = re.compile(r"[\[【]\^?(\d{1,3}(?:\s?[,;–-]\s?\d{1,3}){0,20})[\]】]")
_MARKER_OR_CODE = re.compile(rf"`|(?: (?=\[\d+\][.,;]?(?!\S)))?{MARKER.pattern}")
# A word, in which the spaces of a marker, whole or begun, do not count.
_WORD = re.compile(r"\s*+(?:[\[【][\d\s,;^–-]{1,200}+|\S)++")
_URL = re.compile(r"(?:(?:https?|ftp|mailto):|//(?=\S)|www\.)[^\s<>\]]*", re.IGNORECASE)
_TARGET = re.compile(r"\]\(((?:[^\s()]|\([^\s()]*+\))*+)(\)?)")
# An image, a link's definition, an autolink, and a tag that could have attributes.
_MARKUP = re.compile(r"!+(?=\[)|(?<=\])(?=:)|(?<=<)(?=[a-z][\w+.-]*+(?!>))", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+(?!\[)|\n+")
_CLAUSE_END = re.compile(r"[.,;。]?(?!\S)")
_MAX_PASSES = 4


class Citations:
    def __init__(self, sources: Sequence[Source], *, renumber: bool = False) -> None:
        """With `renumber`, sources count from 1 in the order in which they are first cited."""
        self._sources = {source.n: source for source in sources}
        self._links = {source.link for source in sources}
        self._renumber = renumber
        self._shown: dict[int, int] = {}
        self._held: list[str] = []
        self._in_code = False
        self.text = ""

    def feed(self, piece: str) -> str:
        """Return what may now be delivered. The last word is held, since it may become a link."""
        self._held.append(piece)
        if not any(map(str.isspace, piece)):
            return ""
        held = "".join(self._held)
        cut = max((word.start() for word in _WORD.finditer(held.rstrip())), default=0)
        self._held = [held[cut:]]
        return self._checked(held[:cut])

    def end(self) -> str:
        return self._checked("".join(self._held).rstrip())

    def cited(self) -> list[Source]:
        """List the cited sources, each with the passage that best supports its sentences."""
        sentences, cited = _SENTENCE_END.split(self.text), []
        for n, shown in self._shown.items():
            claims = " ".join(MARKER.sub("", each) for each in sentences if f"[{shown}]" in each)
            best = ranked_passages([self._sources[n].text], claims)
            cited.append(replace(self._sources[n], n=shown, text=best[0][1] if best else ""))
        return sorted(cited)

    def _checked(self, text: str) -> str:
        text = _MARKER_OR_CODE.sub(self._marker, self._unlinked(visible(text)))
        # A marker that has been rewritten may now start a link.
        self.text += (text := self._unlinked(text))
        return text

    def _unlinked(self, text: str) -> str:
        for _ in range(_MAX_PASSES):
            before, text = text, _TARGET.sub(self._target, text)
            text = _MARKUP.sub(lambda mark: "" if mark[0] else " ", _URL.sub(self._url, text))
            if text == before:
                return text
        return " "

    def _target(self, mark: re.Match[str]) -> str:
        return mark[0] if mark[2] and mark[1] in self._links else "]"

    def _url(self, mark: re.Match[str]) -> str:
        link = mark[0].rstrip(".,;!?)\"'*")
        closed = mark[0][: len(link) + 1]
        return mark[0] if link in self._links or closed in self._links else mark[0][len(link) :]

    def _marker(self, mark: re.Match[str]) -> str:
        if mark[0] == "`":
            self._in_code = not self._in_code
        if mark[0] == "`" or self._in_code:
            return mark[0]
        numbers = [n for n in _numbers(mark[1]) if n in self._sources]
        for n in numbers:
            self._shown.setdefault(n, len(self._shown) + 1 if self._renumber else n)
        markers = "".join(f"[{self._shown[n]}]" for n in dict.fromkeys(numbers))
        if markers:
            return " " * mark[0].startswith(" ") + markers
        # What stood on each side must not join up.
        return "" if _CLAUSE_END.match(mark.string, mark.end()) else " "


def _numbers(marker: str) -> list[int]:
    numbers: list[int] = []
    for part in re.split("[,;]", marker):
        ends = [int(end) for end in re.split("[–-]", part)]
        numbers += range(ends[0], ends[-1] + 1)
    return numbers
