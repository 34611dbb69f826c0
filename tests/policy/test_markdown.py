"""Links in a page's text, checked by a real CommonMark renderer."""

import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.policy import markdown
from gateway.policy.markdown import filter_links
from gateway.policy.walk import MAX_REFUSALS
from tests.support import policies

BAD = "https://bad.example/a"
DENY = policies.policy(deny=["bad.example"])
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


@pytest.mark.parametrize(
    "form",
    [
        '<a href="{words}" href="{bad}">',
        '<a title=">{letters}" href="{bad}">',
        "<a {spaces} href={bad}>",
        "<{bad}{letters}>",
        "[x]({spaces}{bad})",
        "[x](<{spaces}{bad}>)",
        "[x](https://ok.example({letters})@bad.example/)",
        "[x]({bad}{letters})",
        "[x]:{spaces}{bad}",
    ],
)
def test_a_link_too_long_to_judge_becomes_plain_text(form):
    padding = {"words": "a " * 100_000, "letters": "a" * 200_000, "spaces": " " * 200_000}
    text = form.format(bad=BAD, **padding)
    assert filtered(text) == re.sub(r"[]<]", "", text, count=1)


def test_a_long_inline_image_stays_and_links_after_it_are_judged():
    image = f"![x](data:image/png;base64,{'a' * 300_000})"
    assert filtered(f"{image} [b]({BAD})") == f"{image} b"


@pytest.mark.parametrize(
    ("text", "least"),
    [
        pytest.param('<a href="' + "a " * 10_000, 10_000, id="each target of a tag"),
        pytest.param('<a href="' + "a " * 1_000_000, 20, id="each window of a tag"),
        pytest.param("[x](" + "a" * 2_000_000, 20, id="each window of a target"),
    ],
)
def test_long_work_pauses(monkeypatch, text, least):
    pauses = []
    monkeypatch.setattr(markdown, "pause", lambda: pauses.append(None))
    filtered(text)
    assert len(pauses) >= least


def test_an_entity_with_thousands_of_digits_is_decoded():
    assert filtered(f"[b](https://bad&#{'0' * 5000}46;example/)") == "b"
    assert filtered(text := f"[b](/&#{'9' * 5000};)") == text


def test_an_image_is_still_judged_as_one_under_deep_nesting():
    nested = f"![{'[' * 500}{']' * 500}"
    result = policies.filtered({"text": f"{nested}(x)](http://10.0.0.1/)"}, DENY, "scrape")
    assert result.reply["text"] == f"{nested}(x)"


def page_and_peak(text):
    tracemalloc.start()
    try:
        return policies.filtered({"text": text}, DENY, "scrape"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_open_brackets_take_little_memory():
    text = "x" + "[" * 100_000
    result, peak = page_and_peak(text)
    assert result.reply["text"] == text
    assert peak < 4 * len(text)


@pytest.mark.parametrize("link", ["https://bad.example/{}", "https://www.google.com/goto?url=C{}"])
def test_refused_links_take_little_memory(link):
    text = "".join(f"[x]({link.format(n)})" for n in range(10_000))
    result, peak = page_and_peak(text)
    assert result.reply["text"] == "x" * 10_000
    assert peak < 4 * len(text)


def test_every_refused_link_goes_though_only_the_first_are_recorded():
    hosts = [f"h{n}.bad.example" for n in range(2 * MAX_REFUSALS)]
    text = "".join(f"[x](https://{host}/)" for host in hosts)
    result = policies.filtered({"text": text}, DENY, "scrape")
    assert result.reply["text"] == "x" * len(hosts)
    assert [verdict.host for verdict in result.decisions.refusals] == hosts[:MAX_REFUSALS]


def test_a_pages_links_are_listed_once_and_in_order_without_its_images():
    text = "![i](/i.png)" + "".join(f"[x](/{n})" for n in range(200)) * 2
    links = markdown.links_in(text, "https://ok.example/")
    assert links == [f"https://ok.example/{n}" for n in range(200)]
