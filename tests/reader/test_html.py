"""What HTML becomes. Each input stands between two paragraphs, unless it is a whole page."""

import lzma
import re

import pytest
import turbohtml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.reader.extract import html
from gateway.reader.extract.text import Unreadable
from tests.support import DATA, needs_data

URL = "https://garden.example/notes"
FIRST = "Clay holds water through the summer, and is slow to warm when the spring comes. "
LAST = "Sand drains within the hour, so it needs compost in every year that it is dug. "
MENU = '<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>'
FOOTER = '<footer><a href="/terms">Terms</a> <a href="/privacy">Privacy</a> © Garden</footer>'


def read(page, whole=False):
    return html.read(page.encode(), "utf-8", URL, whole=whole)


@pytest.fixture(params=[1, 12], ids=["short page", "long page"])
def between(request):
    first, last = (FIRST * request.param).strip(), (LAST * request.param).strip()

    def markdown(inside, head="", after=""):
        main = f"<main><p>{first}</p>{inside}<p>{last}</p></main>"
        page = read(f"<title>Soil</title>{head}<body>{MENU}{main}{after}{FOOTER}").markdown
        return page.partition(first)[2].rpartition(last)[0].strip()

    return markdown


MATHML = "<math><msup><mi>x</mi><mn>2</mn></msup></math>"
SOURCED = '<math><semantics><mi>x</mi><annotation encoding="application/x-tex">x^2</annotation>'
CODE = "```\nx = 1\n\nif x:\n    y = 2\n```"
LINES = "x = 1", "", "if x:", "    y = 2"


def numbered(form, joiner="\n"):
    return joiner.join(form.format(n, line) for n, line in enumerate(LINES, 8))


FAITHFUL = {
    "raised": ("<p>2<sup>31</sup> and CO<sub>2</sub>", "2^31 and CO_2"),
    "raised terms": (
        "<p>e<sup>n + 1</sup>, 2<sup>3</sup>4, 4<sup>th</sup>",
        "e^{n + 1}, 2^{3}4, 4th",
    ),
    "raised twice": ("<p>2<sup>2<sup>n</sup></sup>", "2^{2^{n}}"),
    "struck": ("<p>Now <del>£9</del> £5, <b> at most </b>.", "Now ~~£9~~ £5, **at most** ."),
    "line breaks": ("<p>One<br> two<br><br><br>three", "One\ntwo\n\nthree"),
    "unspaced": (
        "<p><span>Price</span><span>12</span> <span>H</span><span>oe</span>",
        "Price 12 Hoe",
    ),
    "link": ('<p>See it!<a href="b(1">a [1</a>', "See it! [a \\[1](https://garden.example/b%281)"),
    "broken link": ('<p><a href="http://[bad">Some</a> words', "Some words"),
    "section": (
        '<div id="sharing"><h2>Sharing seeds<a href="#s">¶</a></h2><p>Dry them first.</p></div>',
        "## Sharing seeds\n\nDry them first.",
    ),
    "banner": ('<div class="cookie-banner"><p>We use cookies.</p><button>OK</button></div>', ""),
    "share bar": ('<div class="share-buttons"><a href="//x.example">Tweet</a></div>', ""),
    "list": (
        '<ol start="3"><li>Dig<ul><li>Deep</ul><li><p>Sow<pre>a\n b</pre></ol>',
        "3. Dig\n   - Deep\n4. Sow\n\n   ```\n   a\n    b\n   ```",
    ),
    "quote": ("<blockquote><p>One.<p>Two.</blockquote>", "> One.\n>\n> Two."),
    "notes": (
        '<article><p>Many left.<sup><a href="#n1">1</a></sup></p>'
        '<footer class="footnotes"><ol><li id="n1">Census of 1911.</li></ol></footer></article>',
        "Many left.[1]\n\n1. Census of 1911.",
    ),
    "details": ("<details><summary>When?</summary><p>In May.</details>", "When?\n\nIn May."),
    "tabs": (
        '<div role="tablist"><button role="tab" aria-controls="a">North</button>'
        '<button role="tab" id="t">South</button></div><div role="tabpanel" id="a"><p>In May</div>'
        '<div role="tabpanel" aria-labelledby="t" hidden><p>In March<i hidden>unseen</i></div>',
        "**North**\n\nIn May\n\n**South**\n\nIn March",
    ),
    "accordion": (
        '<button aria-controls="a">When?</button><div id="a" style="display:none">In May.</div>',
        "When?\n\nIn May.",
    ),
    "shadow root": (
        '<x-card><template shadowrootmode="closed"><p>Sow <slot name="a">it</slot> '
        '<slot name="b">early</slot>.</p></template><b slot="a">kale</b>'
        '<i slot="c">unseen</i></x-card>',
        "Sow **kale** early.",
    ),
    "wikipedia": (
        '<p>So <span style="display:none"><math alttext="E=mc^2"><mi>E</mi></math></span>'
        '<img alt="E=mc^2"> holds.',
        "So $E=mc^2$ holds.",
    ),
    "katex": (
        f'<p><span class="katex-display"><span class="katex"><span>{SOURCED}</semantics></math>'
        '</span><span aria-hidden="true">x2</span></span></span>',
        "$$x^2$$",
    ),
    "mathjax 2": (
        f'<p><span class="MathJax_Preview">x2</span><span class="MathJax">x2{MATHML}</span>'
        '<script type="math/tex">x^2</script>',
        "$x^2$",
    ),
    "mathjax drawing": (
        '<p><mjx-container><svg><g data-mml-node="math"><g data-mml-node="msup">'
        '<g data-mml-node="mi"><use data-c="1D465"/></g>'
        '<g data-mml-node="mn"><use data-c="32"/></g>',
        "$x^2$",
    ),
    "mathml": (
        "<p><math><mfrac><mi>α</mi><msqrt><mi>n</mi></msqrt></mfrac><mo>≤</mo><mn>10</mn></math>",
        "$\\frac{\\alpha }{\\sqrt{n}}\\leq 10$",
    ),
    "picture of a formula": ('<p><img class="latex" alt="a_1 &lt; b">', "$a_1 < b$"),
    "hidden formula": ('<p>So<span hidden data-tex="unseen"></span>.', "So."),
    "hidden in a tab": (
        '<div class="tab-pane"><p>In May.</p><div hidden>unseen</div></div>',
        "In May.",
    ),
    "tex as text": ("<p>So \\(a_1 * b_2\\) holds.", "So \\(a_1 * b_2\\) holds."),
    "numbered lines": (f"<pre>{numbered('<span class=linenos>{}</span>{}')}</pre>", CODE),
    "line elements": (
        f"<pre><code>{numbered('<div class=line><i class=ln>{}</i>{}</div>')}</code></pre>",
        CODE,
    ),
    "line spans": (f"<pre>{numbered('<span class=line>{1}</span>')}</pre>", CODE),
    "gutter": (
        f"<table><tr><td class=gutter><pre>{numbered('{}')}</pre>"
        f"<td><pre>{numbered('{1}')}</pre></table>",
        CODE,
    ),
    "row for each line": (
        f"<table>{numbered('<tr><td class=blob-num>{}<td class=blob-code>{}</tr>')}</table>",
        CODE,
    ),
    "language": (
        '<pre><button>Copy</button><code class="language-md">```\n<i class="n">1</i></code></pre>',
        "````md\n```\n1\n````",
    ),
    "icons": (
        '<table><tr><th>Crop<th>Frost<tr><td>Kale<td><img alt="Hardy" src="t.png">'
        "<tr><td>Leek<td><svg><title>Yes</title></svg>"
        '<tr><td>a|b<td><i class="fa fa-times"></i></table>',
        "| Crop | Frost |\n| --- | --- |\n| Kale | Hardy |\n| Leek | Yes |\n| a\\|b | ✗ |",
    ),
    "spans": (
        '<table><caption>Beds</caption><tr><th>Plot<th>Crop<th>Rows<tr><td rowspan="2">East<td>Kale'
        '<td rowspan="3">4<tr><td>Leek<tr><td colspan="2">Fallow<tr><td><td>Pea<td>2</table>',
        "Beds\n\n| Plot | Crop | Rows |\n| --- | --- | --- |\n| East | Kale | 4 |\n"
        "| East | Leek | 4 |\n| Fallow |  | 4 |\n|  | Pea | 2 |",
    ),
    "table of divs": (
        '<div role="table"><div role="row"><b role="columnheader">A</b><b role="columnheader">B</b>'
        '</div><div role="row"><i role="cell">1</i><i role="cell">2</i></div></div>',
        "| A | B |\n| --- | --- |\n| 1 | 2 |",
    ),
    "bare posts": (
        '<div class="comment"><p>Use lime.</p></div><div class="comment"><p>Or grit.</p></div>',
        "Use lime.\n\nOr grit.",
    ),
    "nested posts": (
        '<ol><li><div class="comment"><b class="author">Ann</b><p>Use lime.</p><a href=r>Reply</a>'
        '</div><ol><li><div class="comment"><b class="author">Bo</b><p>Or grit.</p><a href=r>Reply'
        "</a></div></ol></ol>",
        "---\n\n**Ann**\n\nUse lime.\n\n> **Bo**\n>\n> Or grit.",
    ),
}


@pytest.mark.parametrize(("inside", "expected"), FAITHFUL.values(), ids=FAITHFUL)
def test_markdown_is_faithful(between, inside, expected):
    assert (
        between(f"<div>{inside}</div>" if "<mjx" not in inside else inside + "</svg>") == expected
    )


def test_streamed_parts_go_where_their_slots_are(between):
    parts = '<div hidden id="S:2"><p>Peas: 3</p></div>'
    parts += '<div hidden id="S:1"><p>Beans: 40</p><template id="P:2"></template></div>'
    slot = '<!--$?--><template id="B:1"></template>Wait<!--$-->ing<!--/$-->…<!--/$--><p>Done.'
    assert between(slot, after=parts) == "Beans: 40\n\nPeas: 3\n\nDone."


@pytest.mark.parametrize(
    "sheet",
    [
        ".note { DISPLAY : none }",
        "@media screen { .note { display: none } }",
        "@media (min-width: 1px) { .note { display: none } }",
        "@layer base { @supports (display: grid) { .note { display: none } } }",
        "main { color: red; .note { display: none } }",
        "p { &.note { display: none } }",
        ".note, .y::before { display: none }",
        'a::after { content: "}" } /* { */ #n { display: none }',
        "main > [id=n] { visibility: hidden !important } #n { visibility: visible }",
        ".note { display: none } p { display: block } @media print { .note { display: block } }",
        ".note { font-size: 0 }",
        ".note { opacity: 0 }",
        ".note { color: transparent }",
        ".note { color: rgba(0, 0, 0, 0) }",
        ".note { height: 0 } p { overflow: hidden }",
        ".note { position: absolute; clip: rect(0, 0, 0, 0) }",
        ".note { position: absolute; left: -999px }",
    ],
)
def test_text_that_a_sheet_hides_goes(between, sheet):
    assert between("<p class=note id=n>Unseen <b>words</b>.", f"<style>{sheet}</style>") == ""


@pytest.mark.parametrize(
    "sheet",
    [
        ".note { display: none } #n { display: block }",
        "@media print { .note { display: none } }",
        "@media (max-width: 600px) { .note { display: none } }",
        ".note { display: none } @media (min-width: 600px) { .note { display: block } }",
        ".note { display: none } .open .note { display: block }",
        ".note { display: none } main:hover > .note { display: block }",
        "body main > p[id] { display: none } body main > p[id]:hover { display: block }",
        ".note { opacity: 0 } .note.shown { opacity: 1 }",
        ".note { opacity: 0; animation: fade-in 1s forwards }",
        ".note { opacity: 0; transition: opacity 1s }",
        "@keyframes fade { from { opacity: 0 } }",
        "main { font-size: 0 } p { font-size: 1rem }",
        "body { display: none }",
        ".note { color: transparent; background-clip: text }",
        ".note { height: 0 }",
        ".note { opacity: 0.9; left: -10px; background-color: transparent }",
    ],
)
def test_text_that_a_visitor_can_bring_into_view_stays(between, sheet):
    assert between("<p class=note id=n>Seen words.", f"<style>{sheet}</style>") == "Seen words."


def test_a_rule_for_the_children_of_a_box_hides_them_unless_another_opens_one(between):
    inside, hiding = "<div class=box><p>Some words.</div>", ".box > p { display: none }"
    assert between(inside, f"<style>{hiding}</style>") == ""
    assert between(inside, f"<style>{hiding} .box > p.on {{ display: block }}</style>") != ""


def test_text_that_scripts_fade_in_stays(between):
    inside = (
        '<p style="opacity:0;transform:translateY(9px)">Seen words.<p style="opacity:0">Unseen.'
    )
    assert between(inside) == "Seen words."


def test_comments_go_from_an_article_but_not_from_a_whole_page():
    comments = f'<div class="comment"><b class="author">Ann</b><p>Well said. {LAST}</div>' * 3
    page = f'<meta property="og:type" content="article">{MENU}<article><h1>Soil</h1>'
    page += "".join(f"<p>{n}. {FIRST * 4}" for n in range(6))
    page += f'</article><div id="comments">{comments}</div>{FOOTER}'
    chosen, whole = read(page).text, read(page, whole=True).text
    assert [each in chosen for each in (FIRST, "Well said", "Shop", "Terms")] == [1, 0, 0, 0]
    assert all(each in whole for each in (FIRST, "Well said", "Shop", "Terms"))


@pytest.mark.parametrize(
    ("page", "why"),
    [
        (
            "<noscript>This shop needs JavaScript.</noscript><div id=app></div><script></script>",
            "shell",
        ),
        (f"{MENU}<div id=root></div>{FOOTER}<script src=a.js></script>", "shell"),
        ("<div id=x>Loading…</div><script src=a.js></script>", "shell"),
        ("<noscript>Bitte JavaScript aktivieren</noscript><div></div><script></script>", "shell"),
        ("<title>Just a moment...</title><h1>garden.example</h1><p>Ray ID: 8f2</p>", "bot wall"),
        ("<h1>One more step</h1><p>Please verify that you are a human to go on.", "bot wall"),
        ("<div id=px-captcha></div><p>Appuyez et maintenez", "bot wall"),
        (
            "<title>Sign in</title><form>Email <input><input type=password> Go</form>",
            "sign-in wall",
        ),
        ("<h1>Members' notes</h1><p>You must be logged in to view this page.", "sign-in wall"),
        ("<frameset><frame src=a></frameset>", "frames"),
        ("<p hidden>Unseen", "no text"),
    ],
)
def test_what_stands_in_for_a_page_is_an_error(page, why):
    with pytest.raises(Unreadable, match=why):
        read(page)


@pytest.mark.parametrize(
    "page",
    [
        "<p>Closed today.</p><script src=a.js></script>",
        "<noscript>Please enable JavaScript.</noscript><div id=app><p>Closed today.</div>",
        "<header><form>Sign in <input type=password></form></header><p>Closed today.",
        f"<p>Closed today.<p>{FIRST}<p>Some sites verify you are human.",
        "<p>Closed today.<p>The map needs JavaScript.</p><script></script>",
        "<p>Closed today.<p>Log in to see more."
        + "<p><a href=/a>The opening hours in May</a>" * 120,
        "<p>Closed today. Write to us below.<form><div class=g-recaptcha></div></form>",
    ],
)
def test_a_page_that_is_merely_short_is_read(page):
    assert "Closed today." in read(page).text


def test_a_table_cannot_span_without_limit():
    with pytest.raises(Unreadable, match="span more than"):
        read("<table><tr>" + "<th rowspan=0 colspan=9>x" * 500 + "<tr><td>y" * 500)


TAGS = "p div li ol table tr td th pre a b sup blockquote h2 br math template x-y details code"
MARKUP = [f"<{slash}{tag}>" for tag in TAGS.split() for slash in ("", "/")]
MARKUP += [
    "<td rowspan=2 colspan=2>",
    "<a href=/a>",
    "<div class=comment>",
    "<b class=author>",
    " ",
]


@given(st.lists(st.sampled_from(MARKUP + ["word"] * 20), max_size=40))
def test_a_whole_page_has_every_word_of_any_markup(pieces):
    page = "<p>Start.</p>" + "".join(f" w{n}x " if p == "word" else p for n, p in enumerate(pieces))
    shown = turbohtml.parse(page).remove("template").text
    markdown = read(page, whole=True).markdown
    assert set(re.findall(r"w\d+x", shown)) == set(re.findall(r"w\d+x", markdown))
    assert read(page).text


def letters(text):
    return re.sub(r"[\W_]", "", text)


@needs_data
@pytest.mark.parametrize(
    ("name", "selector", "count"),
    [
        (
            "stackoverflow.html.xz",
            ".answer .js-post-body > p, [itemprop=comment] [itemprop=text]",
            60,
        ),
        ("stackoverflow.html.xz", "pre", 28),
        ("reddit.html.xz", ".comment .md > p, .comment .author, p.title a.title", 70),
        ("hackernews.html", ".commtext, .hnuser", 8),
        ("github-pull-request.html", ".comment-body, .author", 8),
        ("discourse.html.xz", ".post p, .creator", 24),
        ("wikipedia.html.xz", ".reference-text, .wikitable td", 690),
        ("mdn.html.xz", ".content-section > p, pre", 80),
    ],
)
def test_real_pages_keep_their_parts_and_lose_their_menus(name, selector, count):
    page = (DATA / "documents" / name).read_bytes()
    page = (lzma.decompress(page) if name.endswith(".xz") else page).decode()
    tree = turbohtml.parse(page).remove("style, [style*='display:none']")
    markdown = read(page).markdown
    shown = letters(turbohtml.parse(MarkdownIt().enable("table").render(markdown)).text)
    parts = [letters(each.text) for each in tree.select(selector)]
    assert len(parts) >= count
    assert [part for part in parts if part not in shown] == []
    menus = tree.select("nav a[href^=http], #footer a[href^=http]")
    links = {f"[{each.text.strip()}]({each.attr('href')})" for each in menus}
    assert [link for link in links if link in markdown] == []
