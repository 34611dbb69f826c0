"""A page's own style sheets, and the styles that they give an element.

turbohtml parses the declarations and matches the selectors. Its sheets skip at-rules and nested
rules, so the blocks are told apart here.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice

from turbohtml import Document, Element
from turbohtml.convert import SelectorError, css_specificity
from turbohtml.cssom import StyleDeclaration

from gateway.reader.extract.text import Unreadable

Style = dict[str, str]
Block = tuple[int, str, str, bool]
"""Its place in the sheets, its selectors, its declarations, and whether it is certain."""

MAX_MATCHES = 3_000_000
MAX_NESTING = 16
MAX_ANCESTORS = 40
_MAX_SELECTOR = 10_000
_PHONE, _DESKTOP = 400, 1280
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|/\*.*?(?:\*/|\Z)", re.DOTALL)
_SELECTOR = re.compile(r"(?:[^,(\[\\]++|\\.|\[[^\[\]]*+\]|\((?:[^()]++|\([^()]*+\))*+\))++")
_ARGUMENTS = re.compile(r"\((?:[^()]++|\([^()]*+\))*+\)")
_NAME = re.compile(r"(?<![\w:-])(?:[a-z][\w-]*+)|[.#](?:[\w-]|\\.)++|\[[\w-]++")
_ATTRIBUTE = re.compile(r"\[[^\[\]]*+\]")
CLASS = re.compile(r"\.([\w-]+)")
_RULE_FOR_CLASSES = re.compile(r"((?:[^.,;{@#(\[\\]*+\.[^,;{@#(\[\\]++,?)++)\{")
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
    def around(self) -> list[str]:
        """The classes and ids that it asks of the element's ancestors."""
        has_siblings = "+" in self._plain or "~" in self._plain
        return [name for name in self.names - self.subject if name[0] in ".#" and not has_siblings]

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
    """Rules, indexed by the names that an element, or one around it, must have to match them."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_name: defaultdict[str, list[Rule]] = defaultdict(list)
        self._by_ancestor: defaultdict[str, list[Rule]] = defaultdict(list)
        self._tries = 0
        for rule in rules:
            own = [name for name in rule.subject if name[0] in ".#"]
            for name in own or ([] if rule.around else [min(rule.subject, default="*")]):
                self._by_name[name].append(rule)
            for name in rule.around:
                self._by_ancestor[name].append(rule)

    def near(self, element: Element) -> Iterable[Rule]:
        """Return the rules that might match an element, now or once it has another class."""
        names = ["*", element.tag, *_own_names(element), *(f"[{name}" for name in element.attrs)]
        rules = [rule for name in names for rule in self._by_name.get(name, ())]
        for ancestor in islice(element.ancestors, MAX_ANCESTORS) if self._by_ancestor else ():
            for name in _own_names(ancestor) if type(ancestor) is Element else ():
                rules += self._by_ancestor.get(name, ())
        self._count(len(rules))
        return dict.fromkeys(rules)

    def matching(
        self, document: Document, classes: dict[Element, str]
    ) -> defaultdict[Element, list[Rule]]:
        """Return the elements that any rule matches, each with its rules."""
        found: defaultdict[Element, list[Rule]] = defaultdict(list)
        named = _named(document, classes, self._by_name.keys() | self._by_ancestor.keys())
        for rule in dict.fromkeys(chain(*self._by_name.values(), *self._by_ancestor.values())):
            if own := [name for name in rule.subject if name[0] in ".#"]:
                near = named[own[0]]
            else:
                around = (named[name] for name in rule.around)
                tag = min(rule.subject, default="*")
                roots: Sequence[Element | Document] = min(around, key=len, default=[document])
                near = [each for root in roots for each in root.select(tag + "]" * (tag[0] == "["))]
                self._count(1000 * (not rule.around))
            self._count(len(near))
            for element in dict.fromkeys(near):
                if matches(element, rule):
                    found[element].append(rule)
        return found

    def _count(self, tries: int) -> None:
        self._tries += tries
        if self._tries > MAX_MATCHES:
            raise Unreadable("has too many style rules to tell what it hides")


def _own_names(element: Element) -> list[str]:
    return [
        f"#{element.attr('id')}",
        *(f".{name}" for name in (element.attr("class") or "").split()),
    ]


def _named(
    document: Document, classes: dict[Element, str], names: set[str]
) -> defaultdict[str, list[Element]]:
    """Find the elements that have each of these classes and ids."""
    found: defaultdict[str, list[Element]] = defaultdict(list)
    wanted = {name[1:] for name in names if name[0] == "."}
    having = {each for each in set(classes.values()) if not wanted.isdisjoint(each.split())}
    for element, own in classes.items() if having else ():
        for name in wanted.intersection(own.split()) if own in having else ():
            found[f".{name}"].append(element)
    for element in document.select("[id]") if any(name[0] == "#" for name in names) else ():
        found[f"#{element.attr('id')}"].append(element)
    return found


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


def sheets_of(document: Document) -> list[tuple[str, bool]]:
    """Return each sheet that can apply on a screen, and whether it does on every screen."""
    sheets = (each for each in document.iter_elements("style") if not each.closest("noscript"))
    found = ((each.text, _on_screens(each.attr("media") or "")) for each in sheets)
    return [(text, certain) for text, certain in found if certain is not None]


def blocks_of(sheets: list[tuple[str, bool]], classes: set[str]) -> list[Block]:
    """Return the blocks of declarations, but for those that need classes that a page lacks."""
    found: list[Block] = []
    for sheet, certain in sheets:
        found += _blocks(sheet, certain, len(found), classes)
    return found


def _blocks(sheet: str, certain: bool | None, order: int, classes: set[str]) -> Iterator[Block]:
    selectors = ""
    outer: list[tuple[str, bool | None]] = []
    for piece in _STRING_OR_COMMENT.sub(_without_braces, sheet).split("}"):
        # Most of a large sheet is for other pages.
        unused = _RULE_FOR_CLASSES.match(piece)
        if unused and classes.isdisjoint(CLASS.findall(unused[1])) and piece.count("{") == 1:
            continue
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


@lru_cache(maxsize=256)
def _on_screens(media: str) -> bool | None:
    """Return True if a media query holds on every screen, None if on none, and otherwise False."""

    def erase_if_always(width: re.Match[str]) -> str:
        pixels = float(width[2].strip(".").partition(".")[0] or 0) * (16 if "em" in width[3] else 1)
        return "" if (pixels < _PHONE / 2 if width[1] == "min" else pixels > 4 * _DESKTOP) else "?"

    queries = _WIDTH.sub(erase_if_always, media.lower()).split(",")
    if any(map(_ANY_SCREEN.fullmatch, queries)):
        return True
    return None if all(re.match(r"\s*(?:only\s+)?(?:print|speech)", q) for q in queries) else False
