"""Telling a page from what stands in for one: a bot wall, a sign-in wall or an empty shell."""

import re
from collections.abc import Callable

from turbohtml import Document, Element

from gateway.reader.extract.html.blocks import Layout
from gateway.reader.failures import BOT_WALL

SHELL = "is an empty shell: it has no text without JavaScript"
MAX_NOTICE = 1200
"""Characters, with those of links counted as half. A page that says more is about something."""
_APPLICATION_BYTES = 20_000
_CHALLENGES = (
    "#challenge-form, #challenge-running, #challenge-error-text, #cf-wrapper, #cf-error-details, "
    ".cf-browser-verification, #px-captcha, #anubis_challenge, #sec-if-cpt-container, "
    "[src*='captcha-delivery.com'], "
    "iframe[src*=_Incapsula_Resource], script[src*='awswaf.com'][src*=challenge]"
)
_CAPTCHAS = ".g-recaptcha, .h-captcha, .cf-turnstile, #captcha-form, form[action*=captcha i]"
_BOT_TITLE = re.compile(
    r"(?:just a moment|one moment, please|attention required|access denied|security check(?:point)?"
    r"|are you a (?:robot|human)|(?:robot|bot|human) (?:check|verification)|ddos-guard|captcha"
    r"|pardon our interruption|client challenge|request (?:rejected|blocked)"
    r"|access to this page has been denied)\W*(?:$|\| )",
    re.IGNORECASE,
)
_BOT_WORDS = re.compile(
    r"(?:verif\w+|confirm|prove|sure|checking) (?:that |if )?you(?:'re|’re| are) (?:a |not a )?"
    r"(?:human|robot|bot)|checking (?:your browser|if the site connection)|unusual traffic from"
    r"|you(?:'ve|’ve| have) been blocked|enable javascript and cookies to continue"
    r"|complete the (?:security check|captcha)|incapsula incident|press (?:&|and) hold to confirm",
    re.IGNORECASE,
)
_SIGN_IN = re.compile(
    r"\b(?:(?:sign|log)[ -]?(?:in|on)|anmeld|connexion|iniciar sesi)", re.IGNORECASE
)
_SIGN_IN_WORDS = re.compile(
    r"(?:(?:sign|log) ?in|subscribe|be (?:logged|signed) in)"
    r"(?: or (?:sign up|register|create an account))? to (?:continue|view|see|read|access)"
    r"|(?:login|sign-in) (?:is )?required",
    re.IGNORECASE,
)
_SCRIPT_WORDS = re.compile(
    r"(?:enable|turn on|requires?|needs?|without|support|a[ck]tiv\w+) (?:\w+ ){0,2}javascript"
    r"|javascript (?:\w+ ){0,3}(?:required|disabled|enabled|needed|off|(?:un)?available|a[ck]tiv)",
    re.IGNORECASE,
)
_WAITING = re.compile(r"(?:loading|please wait|redirecting|one moment)\b.{0,25}", re.IGNORECASE)
_MOUNTS = "#root, #app, #__next, #__nuxt, #___gatsby, #svelte, app-root, [ng-app], [data-reactroot]"


class _Signs:
    """What a page's markup shows before its scripts and hidden parts are removed."""

    def __init__(self, document: Document, size: int) -> None:
        self.challenge = bool(document.select_one(_CHALLENGES))
        self.captcha = bool(document.select_one(_CAPTCHAS))
        self.scripts = bool(document.select_one("script:not([type*=json])"))
        self.size = size
        self.empty_mount = any(not mount.text.strip() for mount in document.select(_MOUNTS)[:10])
        self.noscript = " ".join(" ".join(e.text for e in document.select("noscript")[:10]).split())


def what_stands_in(
    layout: Layout, title: str, size: int, parse: Callable[[], Document]
) -> str | None:
    """Complete the sentence "the page ...", or return None for a real page.

    `size` is the page's in bytes, and `parse` gives a fresh tree of it.
    """
    blocks = layout.blocks
    # A menu says little, but a page of many links is a list of something.
    said = sum(len(block.text) - block.linked / 2 for block in blocks)
    if said > MAX_NOTICE or any(block.box.tag == "pre" for block in blocks):
        return None
    signs = _Signs(parse(), size)
    texts = [block.text for block in blocks if block.linked < len(block.text)]
    if _is_bot_wall(texts, title, signs):
        return BOT_WALL
    if _is_sign_in_wall(texts, title, layout.boxes[0].element):
        return "is a sign-in wall"
    if _is_shell(texts, len(blocks), title, signs) or (signs.scripts and not blocks):
        return SHELL
    return None if blocks else "has no text"


def _is_bot_wall(texts: list[str], title: str, signs: _Signs) -> bool:
    asks, titled = any(map(_BOT_WORDS.search, texts)), bool(_BOT_TITLE.match(title))
    if signs.challenge or _says_only(_BOT_WORDS, texts) or (asks and (titled or signs.captcha)):
        return True
    return sum(map(len, texts)) < (400 if titled else 20 * signs.captcha)


def _is_sign_in_wall(texts: list[str], title: str, body: Element) -> bool:
    if not (password := body.select_one("input[type=password i]")):
        return _says_only(_SIGN_IN_WORDS, texts)
    # Many a short page has a small form for signing in, beside what it has to say.
    form = password.closest("form") or password
    inside = " ".join(form.text.split())
    rest = [text for text in texts if text not in inside and not _SIGN_IN.search(text)]
    if _SIGN_IN.search(title) or any(map(_SIGN_IN_WORDS.search, texts)):
        return sum(len(text) for text in rest if len(text) > 60) < 250
    asks = any(map(_SIGN_IN.search, texts)) or "assword" in inside
    return asks and not form.closest("header, footer, aside") and sum(map(len, rest)) < 40


def _is_shell(texts: list[str], blocks: int, title: str, signs: _Signs) -> bool:
    if not (signs.scripts or signs.noscript):
        return False
    if (
        signs.scripts
        and signs.size > _APPLICATION_BYTES
        and blocks < 5
        and sum(map(len, texts)) < 30
        and not any(t[-1] in ".!?" for t in texts)
    ):
        return True
    if signs.empty_mount and all(len(text) < 60 or text in signs.noscript for text in texts):
        return blocks < 15 and sum(len(text) for text in texts if text not in signs.noscript) < 100
    if sum(map(len, texts)) > 400:
        return False
    own = [text for text in texts if text not in title]
    only_waits = own and all(map(_WAITING.fullmatch, own))
    is_notice = any(text in signs.noscript for text in texts) or signs.empty_mount or len(own) == 1
    return bool(only_waits or (is_notice and _says_only(_SCRIPT_WORDS, texts)))


def _says_only(words: re.Pattern[str], texts: list[str]) -> bool:
    """Say whether some of the texts have these words, and the rest are only labels."""
    rest = [text for text in texts if len(text) > 250 or not words.search(text)]
    return len(rest) < len(texts) and all(len(text) <= 60 for text in rest)
