import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.answers.citations import Citations
from gateway.answers.question import Source

OK, EVIL = "https://ok.example/a", "https://evil.example/x"
SOURCES = [
    Source(1, "A", OK, "Owls sleep.\n\n…\n\nFoxes hunt."),
    Source(3, "B", f"{OK}_(b)", "Dens."),
]
PIECES = [
    *(
        "[",
        "]",
        "(",
        ")",
        "!",
        "<",
        ">",
        ":",
        "/",
        "\\",
        "`",
        ",",
        ".",
        " ",
        "\n",
        "\n\n",
        "1",
        "7",
    ),
    *(
        "[1]",
        "[7]",
        "【1】",
        "<a href=",
        "<img\n",
        "h&#116;tps:&#47;&#47;evil.example",
        "\u200b",
        "x",
    ),
    *(OK, EVIL, "evil.example", "https:", "www"),
]


def checked(text, size, **options):
    citations = Citations(SOURCES, **options)
    pieces = [citations.feed(text[n : n + size]) for n in range(0, len(text), size)]
    assert "".join([*pieces, citations.end()]) == citations.text
    return citations


@pytest.mark.parametrize("size", [1, 4, 1000])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "One [1]. Two [7]. Both [1, 2, 3] and [1-3]【3】",
            "One [1]. Two. Both [1][3] and [1][3][3]",
        ),
        (f"See [this]({EVIL}) or [that]({OK}), {OK}.", f"See [this] or [that]({OK}), {OK}."),
        (f"![a]({OK}) {EVIL}. www.evil.example {OK}?q=secret", f"[a]({OK}) .  "),
        (
            f"{OK}_(b) `rows[0]` List<String> in [2024]",
            f"{OK}_(b) `rows[0]` List<String> in [2024]",
        ),
        ("[[9]7] [x](javascript:go())", "[ 7] [x]"),
    ],
)
def test_only_sources_are_cited_or_linked(text, expected, size):
    assert checked(text, size).text == expected


def test_a_cited_source_has_the_passage_that_supports_its_sentence():
    text = "They live in dens [3]. Foxes hunt. [1]"
    assert [(s.n, s.text) for s in checked(text, 2).cited()] == [(1, "Foxes hunt."), (3, "Dens.")]
    renumbered = checked(text, 2, renumber=True)
    assert renumbered.text == "They live in dens [1]. Foxes hunt. [2]"
    assert [(s.n, s.title) for s in renumbered.cited()] == [(1, "B"), (2, "A")]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.integers(1, 9))
def test_however_it_is_split_nothing_else_renders_as_a_link(text, size):
    delivered = checked(text, size).text
    rendered = MarkdownIt().render(delivered)
    assert set(re.findall(r'<[^<>]*(?:href|src)="?([^" >]*)', rendered)) <= {OK}
    assert "<img" not in rendered
    assert "`" in text or "[7]" not in delivered
