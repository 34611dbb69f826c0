"""Finding credentials and personal data in text. Each pattern takes linear time."""

import base64
import re
import string
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

Span = tuple[int, int, str]
"""A match's start, end and kind."""

_BASE62 = string.digits + string.ascii_uppercase + string.ascii_lowercase
_TOKENS = {
    "aws_key": r"(?:AKIA|ASIA)[A-Z2-7]{16}(?![A-Za-z0-9])",
    "google_key": r"AIza[\w-]{35}",
    "checksummed_token": r"(?:gh[pousr]|npm)_[A-Za-z0-9]{36}(?![A-Za-z0-9])",
    "github_token": r"github_pat_\w{82}",
    "gitlab_token": r"glpat-[\w-]{20,}+",
    "slack_token": r"xox[abeprs]-\d[\w-]{20,}+",
    "stripe_key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{24,}+",
    "model_key": r"sk-(?:(?:proj|svcacct|admin|ant|or)-[\w-]{32,}+|[A-Za-z0-9]{32,}+)",
    "hugging_face_token": r"hf_[A-Za-z]{34}",
    "search_key": r"tvly-(?:\w{3,4}-)?[A-Za-z0-9]{24,}+|fc-[0-9a-f]{32}|pplx-[A-Za-z0-9]{40,}+",
    "sendgrid_key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "pypi_token": r"pypi-AgE[\w-]{50,}+",
}
_SECRET = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(f'(?P<{kind}>{token})' for kind, token in _TOKENS.items())})"
    r"|(?<![\w-])(?P<jwt>eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}+)"
    r"|(?P<private_key>-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?=(?:\s|\\n)*+\S{9})"
    r"(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z))"
    r"|://[^\s/:@]*+:(?P<url_password>[^\s/@]++)@"
    r"|(?i:aws_secret_access_key|AccountKey)[\"' ]{0,3}[=:][\"' ]{0,3}"
    r"(?P<cloud_secret>[\w/+=]{40,}+)",
    re.ASCII,
)
# Every secret has one of these in it, and most queries have none.
_CLUE = re.compile(r"\S{20}|://|-----BEGIN ")
_PERSONAL = re.compile(
    r"(?<![\w.+-])(?P<email>[\w.+-]++@(?:[\w-]++\.)++[A-Za-z]{2,})"
    r"|(?<![\w.-])(?:(?P<card_number>(?:4\d|5[1-5]|2[2-7]|3[47]|6[05])\d\d(?:[ -]?\d){11,12})"
    r"|(?P<iban>[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?)"
    r"|(?P<us_ssn>(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}))(?![\w-])",
    re.ASCII,
)


def secrets_in(text: str) -> Iterable[Span]:
    return _spans(_SECRET, text) if _CLUE.search(text) else ()


def personal_data_in(text: str) -> Iterator[Span]:
    return _spans(_PERSONAL, text)


def _spans(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    for match in pattern.finditer(text):
        kind = match.lastgroup or ""
        if kind not in _CHECKS or _CHECKS[kind](match[kind]):
            yield *match.span(kind), kind


def _has_crc(token: str) -> bool:
    """Check a GitHub or npm token, which ends in the CRC-32 of its thirty random characters."""
    stated = sum(_BASE62.index(char) * 62**place for place, char in enumerate(token[:-7:-1]))
    return stated == zlib.crc32(token[4:-6].encode())


def _has_header(token: str) -> bool:
    with suppress(ValueError):
        return b'"alg"' in base64.urlsafe_b64decode(token.partition(".")[0] + "==")
    return False


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _passes_mod_97(iban: str) -> bool:
    turned = (iban[4:] + iban[:4]).replace(" ", "")
    return int("".join(str(int(char, 36)) for char in turned)) % 97 == 1


_CHECKS: dict[str, Callable[[str], bool]] = {
    "checksummed_token": _has_crc,
    "jwt": _has_header,
    "card_number": _passes_luhn,
    "iban": _passes_mod_97,
}
