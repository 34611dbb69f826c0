"""Links in a page's text, checked by a real CommonMark renderer."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.policy.markdown import filter_links

BAD = "https://bad.example/a"
PIECES = ["[", "]", "(", ")", "![", "](", "]: ", "<", ">", "\\", '"', " ", "\n", "\n\n", "x", "`"]
LINKS = [BAD, f"[x]({BAD})", f"<{BAD}>", f"![x]({BAD})", "[x](https://ok.example/)", "[x]"]


def filtered(text):
    return filter_links(text, "https://ok.example/", lambda link, _: "//bad.example" not in link)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'a [b [c]]({BAD} "title") d', "a b [c] d"),
        (f"[![logo]({BAD})](/home)", "[](/home)"),
        ("[b](//bad.example/x_(y))", "b"),
        ("[b](https://bad&#46;example/)", "b"),
        (f"[b]: {BAD}", "[b]"),
        ("[b]: h&#116;tps://bad.example/", "[b]"),
        (f"> [b](\n> {BAD})", "> b"),
        (f"<<{BAD}>>", BAD),
        (f"<a [b]({BAD})>", "<a b>"),
        (f'<a title=">" href="{BAD}">b', "b"),
        (f"{'<' * 9}{BAD}{'>' * 9}", f"{BAD}>>>>>"),
        (f'<a href="{BAD}">b</a><IMG SRC={BAD}>', "b</a>"),
        ("[b](https://ok.example/) and rows[0](1)", "[b](https://ok.example/) and rows[0](1)"),
    ],
)
def test_a_refused_link_becomes_its_text(text, expected):
    assert filtered(text) == expected


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(PIECES + LINKS), max_size=12).map("".join))
def test_no_refused_link_is_left_to_render(text):
    rendered = MarkdownIt().render(filtered(text))
    assert not re.search(r'(href|src)="https://bad\.example', rendered)
