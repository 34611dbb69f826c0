"""Translating MathML to TeX, for a formula that comes without its source."""

import re
import unicodedata

from turbohtml import Element

_SYMBOLS = dict(
    zip(
        "≤≥≠≈≡∼∝±∓×÷⋅·∘∞∂∇∑∏∫∮∈∉⊂⊆∪∩∅∀∃¬∧∨→←↔⇒⇔↦…⋯⟨⟩⊗⊕ℏℓ∥⊥",
        [
            "leq",
            "geq",
            "neq",
            "approx",
            "equiv",
            "sim",
            "propto",
            "pm",
            "mp",
            "times",
            "div",
            "cdot",
            "cdot",
            "circ",
            "infty",
            "partial",
            "nabla",
            "sum",
            "prod",
            "int",
            "oint",
            "in",
            "notin",
            "subset",
            "subseteq",
            "cup",
            "cap",
            "emptyset",
            "forall",
            "exists",
            "neg",
            "land",
            "lor",
            "to",
            "leftarrow",
            "leftrightarrow",
            "Rightarrow",
            "Leftrightarrow",
            "mapsto",
            "ldots",
            "cdots",
            "langle",
            "rangle",
            "otimes",
            "oplus",
            "hbar",
            "ell",
            "parallel",
            "perp",
        ],
        strict=True,
    )
)
_PLAIN = {"−": "-", "′": "'", "∗": "*", "ϕ": "\\phi "} | dict.fromkeys("\u2061\u2062\u2063", "")
_PLAIN |= {char: f"\\{char}" for char in "{}%#&$_"} | {"\\": "\\backslash "}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER ([A-Z]+)")
_FUNCTION = re.compile(
    r"(?:arc)?(?:sin|cos|tan)h?|cot|sec|csc|log|ln|exp|lim|max|min|det|gcd|sup|inf"
)
_ACCENTS = {"^": "hat", "ˆ": "hat", "~": "tilde", "˜": "tilde", "→": "vec", "\u20d7": "vec"}
_ACCENTS |= {"¯": "bar", "‾": "bar", "―": "overline", "˙": "dot", "¨": "ddot", "⏞": "overbrace"}
_FONTS = {"bold": "mathbf", "double-struck": "mathbb", "script": "mathcal", "fraktur": "mathfrak"}


def to_tex(element: Element) -> str:
    children = [child for child in element if type(child) is Element]
    if element.tag in ("mi", "mn", "mo", "mtext", "ms") or not children:
        return _token(element)
    if element.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    parts = list(map(to_tex, children))
    match element.tag, parts:
        case "mfrac", [top, bottom]:
            has_line = not re.fullmatch(r"0[a-z]*", element.attr("linethickness") or "")
            return f"\\frac{{{top}}}{{{bottom}}}" if has_line else f"{{{top} \\atop {bottom}}}"
        case "msqrt", _:
            return f"\\sqrt{{{''.join(parts)}}}"
        case "mroot", [base, degree]:
            return f"\\sqrt[{degree}]{{{base}}}"
        case "mover", [base, _] if accent := _ACCENTS.get(children[1].text.strip()):
            return f"\\{accent}{{{base}}}"
        case "msup" | "mover", [base, above]:
            return f"{_term(base)}^{_term(above)}"
        case "msub" | "munder", [base, below]:
            return f"{_term(base)}_{_term(below)}"
        case "msubsup" | "munderover", [base, below, above]:
            return f"{_term(base)}_{_term(below)}^{_term(above)}"
        case "mfenced", _:
            opening, closing = element.attr("open", "(") or "", element.attr("close", ")") or ""
            return _symbols(opening) + ", ".join(parts) + _symbols(closing)
        case "mtable", _:
            return f"\\begin{{matrix}} {' \\\\ '.join(parts)} \\end{{matrix}}"
        case "mtr" | "mlabeledtr", _:
            return " & ".join(parts)
        case "maction" | "semantics", [shown, *_]:
            return shown
    return "".join(parts)


def _token(element: Element) -> str:
    text = " ".join(element.text.split())
    if element.tag == "mspace" or (element.tag == "mtext" and not text):
        return " "
    if element.tag in ("mtext", "ms"):
        return f" \\text{{{text.translate(str.maketrans('{}', '()'))}}} "
    if _FUNCTION.fullmatch(text):
        return f"\\{text} "
    font = _FONTS.get(element.attr("mathvariant") or "")
    font = font or ("mathrm" if element.tag == "mi" and len(text) > 1 else None)
    return f"\\{font}{{{_symbols(text)}}}" if font else _symbols(text)


def _symbols(text: str) -> str:
    return text if text.isascii() and text.isalnum() else "".join(map(_symbol, text))


def _symbol(char: str) -> str:
    if char in _SYMBOLS:
        return f"\\{_SYMBOLS[char]} "
    name = unicodedata.name(char, "")
    if name.startswith("MATHEMATICAL ITALIC"):
        return _symbol(unicodedata.normalize("NFKC", char))
    if greek := _GREEK.fullmatch(name.replace("LAMDA", "LAMBDA")):
        return f"\\{greek[2].lower() if greek[1] == 'SMALL' else greek[2].title()} "
    return _PLAIN.get(char, char)


def _term(tex: str) -> str:
    return tex if re.fullmatch(r"[^\\]|\\[a-zA-Z]+ ", tex) else f"{{{tex.strip()}}}"
