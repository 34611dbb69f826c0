"""HTML: a page's content as Markdown, with nothing that a visitor could not bring into view."""

import turbohtml
from turbohtml import Document

from gateway.reader.extract.html import assemble, walls
from gateway.reader.extract.html.blocks import Layout
from gateway.reader.extract.html.choice import Choice
from gateway.reader.extract.html.code import convert_listings
from gateway.reader.extract.html.features import names_of
from gateway.reader.extract.html.formulas import convert_formulas
from gateway.reader.extract.html.head import Head
from gateway.reader.extract.html.icons import write_labels
from gateway.reader.extract.html.inline import Inline
from gateway.reader.extract.html.markdown import Writer
from gateway.reader.extract.html.menus import remove_menus
from gateway.reader.extract.html.model import shipped_model
from gateway.reader.extract.html.posts import PostParts
from gateway.reader.extract.html.tables import data_tables
from gateway.reader.extract.html.threads import Thread
from gateway.reader.extract.html.unseen import remove_unseen
from gateway.reader.extract.text import Unreadable, known_label
from gateway.reader.values import Content, Redirect


def read(content: bytes, charset: str | None, url: str, *, whole: bool) -> Content | Redirect:
    document = parse(content, charset)
    if (head := Head(document, url)).redirect:
        return head.redirect
    layout = layout_of(document, whole=whole)
    if wall := walls.what_stands_in(
        layout, head.title, len(content), lambda: parse(content, charset)
    ):
        raise Unreadable(wall, final=False)
    names = names_of(layout)
    thread = Thread(layout, names)
    parts = PostParts(layout, names, thread)
    tables = data_tables(layout, thread.posts, parts.signed)
    if whole:
        kept = [True] * len(layout.blocks)
    else:
        choice = Choice(layout, head.title, names, shipped_model())
        kept = choice.kept(
            tables, thread, parts.controls, is_article=bool(thread.posts) and head.is_article()
        )
    text, markdown = Writer(layout, tables, thread, parts.bylines, Inline(url, head.base)).write(
        kept
    )
    return Content(text, head.title, markdown, head.claims)


def parse(content: bytes, charset: str | None) -> Document:
    return turbohtml.parse(
        content,
        encoding=known_label(charset),
        detect_encoding=True,
        positions=False,
        allow_declarative_shadow_roots=False,
    )


def layout_of(document: Document, *, whole: bool) -> Layout:
    """Cut a page into the blocks that a visitor could see. Only a `whole` one keeps its menus."""
    if (body := document.select_one("body")) is None:
        raise Unreadable("is a set of frames, with no text of its own", final=False)
    assemble.place_streamed_parts(document)
    assemble.open_shadow_roots(document)
    assemble.label_tabs(body)
    if not whole:
        remove_menus(body)
    assemble.apply_table_roles(body)
    convert_formulas(body)
    convert_listings(body)
    write_labels(body)
    remove_unseen(document, body)
    return Layout(body)
