"""Links in a page's text, checked by another Markdown renderer than the gateway's own."""

import html as escaping
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.core.endpoints import SCRAPE
from gateway.policy.filter import filter_page
from gateway.policy.links import Links
from gateway.policy.walk import MAX_REFUSALS
from gateway.reader.extract.links import find, keep_only
from tests.support import policies
from tests.support.web import PROSE, html, served

BASE, BAD = "https://ok.example/", "https://bad.example/a"
DENY = policies.policy(deny=["bad.example"]).enforced[SCRAPE]
PIECES = ["[", "]", "(", ")", "![", "](", "]: ", "<", ">", "\\", '"', " ", "\n", "\n\n", "x", "`"]
PIECES += ["<div>", "|", "\n|-|-|\n", "> ", "é", "    "]
LINKS = [BAD, f"[x]({BAD})", f"<{BAD}>", f"![x]({BAD})", "[x](https://ok.example/)", "[x]"]
LINKS += [f'<a href="{BAD}">']
RENDERERS = MarkdownIt(), MarkdownIt("js-default"), MarkdownIt().enable("table")


def filtered(text):
    page, allowed = filter_page(BASE, {"text": text}, find([text], BASE), DENY)
    return keep_only(page.reply["text"], BASE, allowed)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'a [b [c]]({BAD} "title") d', "a b [c] d"),
        (f"[![logo]({BAD})](/home)", "[](/home)"),
        (f"é [*b* `c`]({BAD}) é", "é *b* `c` é"),
        ("[b](//bad.example/x_(y))", "b"),
        ("[b](https://bad&#46;example/)", "b"),
        (f"[a][B], [b][] and [b]\n\n[b]: {BAD}", "a, b and b\n\n"),
        ("x\n\n[b]: h&#116;tps://bad.example/", "x\n\n"),
        (f"> [b](\n> {BAD})", "> b"),
        (f"<<{BAD}>>", BAD),
        (f'é <a title=">" href="{BAD}">b', "é b"),
        (f'<a href="{BAD}">b</a><IMG SRC={BAD}>', "b</a>"),
        (f"<div>\n[b]({BAD})\n</div>", "<div>\nb\n</div>"),
        (f"[b]\u200b({BAD})", "b"),
        (f"x[^1]\n\n[^1]: See [b]({BAD})", "x[^1]\n\n[^1]: See b"),
        ("![x](http://10.0.0.1/i.png)y", "y"),
    ],
)
def test_a_refused_link_becomes_its_text(text, expected):
    assert filtered(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "[b](https://ok.example/é?a=[1]) and rows[0](1), or <me@bad.example>",
        f"```html\n<script src={BAD}></script> [x]({BAD})\n```",
        f"Write `<a href={BAD}>` or `[x]({BAD})`.",
        f"![x](data:image/png;base64,{'a' * 300_000})",
    ],
    ids=["allowed", "fenced", "inline code", "inline image"],
)
def test_code_and_allowed_links_stay_beside_a_refused_one(text):
    assert filtered(f"[b]({BAD})\n\n{text}") == f"b\n\n{text}"


@pytest.mark.parametrize(
    "link",
    [
        f'<a title="a<b" href="{BAD}">x</a>',
        f'<img srcset="https://ok.example/a 1x,{BAD} 2x">',
        '<a href="https://ba\nd.example/">x</a>',
        '<a href="https://ok.example @bad.example/">x</a>',
        "[x](https://ok.example(a(b))@bad.example/)",
        f'<map><area href="{BAD}"></map>',
        f'<form action="{BAD}"></form>',
        f'<script src="{BAD}"></script>',
        f'<input type="image" src="{BAD}">',
        f'<meta http-equiv="refresh" content="0;url={BAD}">',
        f'<p style="background:url({BAD})">x</p>',
        f"<style>p {{ background: url({BAD}) }}</style>",
        f"""<p style='background:image-set("{BAD}" 1x)'>x</p>""",
        f'<iframe srcdoc="<img src={BAD}>"></iframe>',
        f'<svg><image href="{BAD}"/></svg>',
        f'<textarea><img src="{BAD}">',
        f'<a {" " * 200_000} href="{BAD}">',
        f"[x]({BAD}{'a' * 200_000})",
    ],
    ids=lambda link: link[:24],
)
def test_no_spelling_of_a_refused_link_is_left(link):
    left = filtered(f"Before [ok](/a).\n\n{link}\n\nAfter.")
    assert "d.example" not in left
    assert left.startswith("Before [ok](/a).") and left.endswith("After.")  # noqa: PT018


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(PIECES + LINKS), max_size=12).map("".join))
def test_no_refused_link_is_left_to_render(text):
    left = filtered(text)
    for renderer in RENDERERS:
        assert not re.search(r'<(a href|img src)="https://bad\.example', renderer.render(left))


def test_links_that_only_appear_as_others_go_are_never_left():
    left = filtered("[" * 50 + "x" + f"]({BAD})" * 50)
    assert "<a" not in MarkdownIt().render(left)


def test_every_refused_link_goes_though_only_the_first_are_recorded():
    hosts = [f"h{n}.bad.example" for n in range(2 * MAX_REFUSALS)]
    text = "".join(f"[x](https://{host}/)" for host in hosts)
    assert filtered(text) == "x" * len(hosts)
    page, _ = filter_page(BASE, {}, find([text], BASE), DENY)
    assert [verdict.host for verdict in page.decisions.refusals] == hosts[:MAX_REFUSALS]


def test_a_pages_links_are_listed_once_and_in_order_apart_from_its_images():
    text = "![i](/i.png)" + "".join(f"[x](/{n})" for n in range(200)) * 2
    assert find([text], BASE) == Links([f"{BASE}{n}" for n in range(200)], [f"{BASE}i.png"])


async def test_a_cut_does_not_make_a_link_of_code(reading, web):
    gateway = await reading()
    web["ok/a"] = served(f"```\nfirst\n![x]({BAD})\n```".encode(), "text/markdown")
    whole, rest = [(await gateway.read("ok/a", startIndex=n)).json()["text"] for n in (0, 4)]
    assert (BAD in whole, BAD in rest) == (True, False)


async def test_a_listing_is_whole_though_it_names_a_refused_source(reading, web):
    gateway = await reading()
    code = f'<script src="{BAD}"></script>'
    web["ok/a"] = html(f"<p>{PROSE}<a href={BAD}>Theirs</a><pre>{escaping.escape(code)}</pre>")
    reply = (await gateway.read("ok/a", includeMarkdown=True, includeLinks=True)).json()
    assert reply["text"] == reply["markdown"] == f"{PROSE}Theirs\n\n```\n{code}\n```"
    assert reply["links"] == []
