"""A page's own style sheets, and the styles that they give an element.

turbohtml parses the declarations and matches the selectors. Its sheets skip at-rules and nested
rules, so the blocks are told apart here.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache

from turbohtml import Document, Element
from turbohtml.convert import SelectorError, css_specificity
from turbohtml.cssom import StyleDeclaration

from gateway.reader.extract.text import Unreadable

Style = dict[str, str]
Block = tuple[int, str, str, bool]
"""Its place in the sheets, its selectors, its declarations, and whether it is certain."""

MAX_MATCHES = 3_000_000
MAX_NESTING = 16
_MAX_SELECTOR = 10_000
_PHONE, _DESKTOP = 400, 1280
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|/\*.*?(?:\*/|\Z)", re.DOTALL)
_SELECTOR = re.compile(r"(?:[^,(\[\\]++|\\.|\[[^\[\]]*+\]|\((?:[^()]++|\([^()]*+\))*+\))++")
_ARGUMENTS = re.compile(r"\((?:[^()]++|\([^()]*+\))*+\)")
_NAME = re.compile(r"(?<![\w:-])(?:[a-z][\w-]*+)|[.#](?:[\w-]|\\.)++|\[[\w-]++")
_ATTRIBUTE = re.compile(r"\[[^\[\]]*+\]")
_COMBINATOR = re.compile(r"[\s>+~](?![^\[\]]*+\])")
_WIDTH = re.compile(r"\(\s*(min|max)-width\s*:\s*([\d.]{1,9})(px|r?em|)\s*\)")
_ANY_SCREEN = re.compile(r"(?:\s|only|screen|all|and|not\s+print)*+")


class Rule:
    """One selector and its declarations. It is `certain` if it applies on every screen."""

    def __init__(self, selector: str, declarations: str, order: int, certain: bool) -> None:
        self.selector = selector
        self.declarations = declarations
        self.order = order
        self.certain = certain
        self._plain = _ARGUMENTS.sub("", selector) if "(" in selector else selector

    @cached_property
    def names(self) -> set[str]:
        """The tags, classes, ids and attributes in the selector."""
        return _names(self._plain)

    @cached_property
    def subject(self) -> set[str]:
        """Those of them that it asks of the element itself."""
        return _names(_COMBINATOR.split(self._plain)[-1])

    @cached_property
    def ranked(self) -> list[tuple[tuple[int, ...], str, str]]:
        """Each declaration, after its rank in the cascade."""
        try:
            specificity = css_specificity(self.selector)[0]
        except SelectorError, ValueError:
            specificity = 0, len(self.names), 0
        return _ranked(self.declarations, (0, *specificity, self.order))


def rules_of(blocks: Iterable[Block], wanted: Callable[[str], bool]) -> Iterator[Rule]:
    """Yield the blocks' rules. `wanted` sees each selector without its arguments."""
    for order, selectors, declarations, certain in blocks:
        is_plain = "(" not in selectors and "[" not in selectors and "\\" not in selectors
        for selector in selectors.split(",") if is_plain else _SELECTOR.findall(selectors):
            plain = selector if is_plain else _ARGUMENTS.sub("", _ATTRIBUTE.sub("[]", selector))
            if "\\" not in plain and not wanted(plain):
                continue
            # A pseudo-element holds none of the page's text.
            if "::" not in selector and not selector.rstrip().endswith((":before", ":after")):
                yield Rule(selector.strip(), declarations, order, certain)


class Rules:
    """Rules, indexed by a name that an element must have to match them."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_name: defaultdict[str, list[Rule]] = defaultdict(list)
        self._tries = 0
        for rule in rules:
            own = [name for name in rule.subject if name[0] in ".#"]
            for name in own or [min(rule.subject, default="*")]:
                self._by_name[name].append(rule)

    def near(self, element: Element) -> list[Rule]:
        """Return the rules that might match an element."""
        names = [
            "*",
            element.tag,
            f"#{element.attr('id')}",
            *(f"[{name}" for name in element.attrs),
        ]
        names += [f".{name}" for name in (element.attr("class") or "").split()]
        rules = [rule for name in names for rule in self._by_name.get(name, ())]
        self._count(len(rules))
        return rules

    def matching(
        self, body: Element, classes: dict[Element, str]
    ) -> defaultdict[Element, list[Rule]]:
        """Return the elements that any rule matches, each with its rules."""
        found: defaultdict[Element, list[Rule]] = defaultdict(list)
        named: defaultdict[str, list[Element]] = defaultdict(list)
        wanted = {name[1:] for name in self._by_name if name[0] == "."}
        having = {each for each in set(classes.values()) if not wanted.isdisjoint(each.split())}
        for element, own in classes.items() if having else ():
            for name in wanted.intersection(own.split()) if own in having else ():
                named[f".{name}"].append(element)
        for element in body.select("[id]") if len(wanted) < len(self._by_name) else ():
            named[f"#{element.attr('id')}"].append(element)
        for name, rules in self._by_name.items():
            near = named[name] if name[0] in ".#" else body.select(name + "]" * (name[0] == "["))
            self._count(len(near) * len(rules) + 1000 * (name[0] not in ".#"))
            for rule in rules:
                for element in near:
                    if matches(element, rule):
                        found[element].append(rule)
        return found

    def _count(self, tries: int) -> None:
        self._tries += tries
        if self._tries > MAX_MATCHES:
            raise Unreadable("has too many style rules to tell what it hides")


def matches(element: Element, rule: Rule) -> bool:
    try:
        return element.matches(rule.selector)
    except ValueError:
        return False


def style_of(element: Element, rules: Iterable[Rule]) -> Style:
    """Return what the cascade makes of these rules and the element's own `style`."""
    ranked = [each for rule in rules for each in rule.ranked]
    if inline := element.attr("style"):
        ranked += _ranked(inline, (1,))
    return {name: value for _, name, value in sorted(ranked)}


def _ranked(declarations: str, rank: tuple[int, ...]) -> list[tuple[tuple[int, ...], str, str]]:
    parsed = StyleDeclaration.parse(declarations.lower())
    return [((parsed.important(name), *rank), name, parsed[name].strip()) for name in parsed]


def _names(selector: str) -> set[str]:
    return {name.replace("\\", "") for name in _NAME.findall(selector)}


def blocks_of(document: Document) -> list[Block]:
    """Return the blocks of declarations that can apply on a screen."""
    found: list[Block] = []
    for sheet in document.iter_elements("style"):
        certain = _on_screens(sheet.attr("media") or "")
        if certain is not None and not sheet.closest("noscript"):
            found += _blocks(sheet.text, certain, len(found))
    return found


def _blocks(sheet: str, certain: bool | None, order: int) -> Iterator[Block]:
    selectors = ""
    outer: list[tuple[str, bool | None]] = []
    for piece in _STRING_OR_COMMENT.sub(_without_braces, sheet).split("}"):
        *openings, declarations = piece.split("{")
        for opening in openings:
            before, _, prelude = opening.rpartition(";")
            if before and selectors and certain is not None:
                yield (order := order + 1), selectors, normalized(before), certain
            outer.append((selectors, certain))
            if len(outer) > MAX_NESTING or len(selectors) > _MAX_SELECTOR:
                certain = None
            elif "@" in prelude and prelude.lstrip().startswith("@"):
                inner = _at_rule(prelude.strip().lower())
                certain = None if inner is None or certain is None else certain and inner
            else:
                selectors = _nested(prelude, selectors) if selectors else prelude
        if selectors and certain is not None:
            yield (order := order + 1), selectors, normalized(declarations), certain
        if outer:
            selectors, certain = outer.pop()


def normalized(declarations: str) -> str:
    """Return declarations in lower case, each after a semicolon and with no space in its name."""
    if " " in declarations or "\n" in declarations or "\t" in declarations:
        declarations = " ".join(declarations.split()).replace("; ", ";").replace(" :", ":")
    return f";{declarations.lower()}"


def _without_braces(found: re.Match[str]) -> str:
    text = found[0]
    return "" if text[0] == "/" else '""' if "{" in text or "}" in text or ";" in text else text


def _nested(selectors: str, parent: str) -> str:
    parent = f":is({parent})" if "," in parent else parent.strip()
    each = (one if "&" in one else f"& {one}" for one in _SELECTOR.findall(selectors))
    return ",".join(each).replace("&", parent, 100)


@lru_cache(maxsize=256)
def _at_rule(prelude: str) -> bool | None:
    if prelude.startswith("@media"):
        return _on_screens(prelude.removeprefix("@media"))
    if prelude.startswith(("@layer", "@supports", "@container", "@scope")):
        return prelude.startswith(("@layer", "@supports")) and not re.search(r"\bnot\b", prelude)
    return None


def _on_screens(media: str) -> bool | None:
    """Return True if a media query holds on every screen, None if on none, and otherwise False."""

    def erase_if_always(width: re.Match[str]) -> str:
        pixels = float(width[2].strip(".").partition(".")[0] or 0) * (16 if "em" in width[3] else 1)
        return "" if (pixels < _PHONE / 2 if width[1] == "min" else pixels > 4 * _DESKTOP) else "?"

    queries = _WIDTH.sub(erase_if_always, media.lower()).split(",")
    if any(map(_ANY_SCREEN.fullmatch, queries)):
        return True
    return None if all(re.match(r"\s*(?:only\s+)?(?:print|speech)", q) for q in queries) else False
