"""Converting a caller's country and language to a provider's codes."""

import re
from collections.abc import Callable

Locale = Callable[[str, str], str | None]
"""A function from the caller's lower-case `gl` and `hl` to the provider's code, if it has one."""

GOOGLE_LANGUAGES = {"zh": "zh-hans", "zh-tw": "zh-hant", "pt": "pt-br", "no": "nb", "iw": "he"}
"""Google's codes, and the BCP 47 tags that other providers use for them."""

MAIN_MARKETS = (
    "AR AU AT BE BR CA CL DK FI FR DE HK IN ID IT JP KR MY MX NL NZ NO CN PL PT PH RU SA ZA "
    "ES SE CH TW TR GB US"
)

_REGIONAL = frozenset({"zh-cn", "zh-tw", "pt-br", "pt-pt"})


def country_code(gl: str, hl: str) -> str | None:
    """Accept any ISO country code, and return it in upper case."""
    return {"uk": "GB"}.get(gl, gl.upper()) if re.fullmatch("[a-z]{2}", gl) else None


def language_code(gl: str, hl: str) -> str | None:
    """Accept any ISO language code, and return it in lower case without its region."""
    return match[1] if (match := re.fullmatch(r"([a-z]{2})(?:-\w+)?", hl)) else None


def regional_language(gl: str, hl: str) -> str | None:
    """Do as `language_code`, but keep the region where it changes how the language is written."""
    return hl if hl in _REGIONAL else language_code(gl, hl)


def listed_country(codes: str) -> Locale:
    listed = set(codes.split())
    return lambda gl, hl: code if (code := country_code(gl, hl)) in listed else None


def listed_language(codes: str, aliases: dict[str, str]) -> Locale:
    """Accept only these languages. `aliases` maps Google's codes to the provider's."""
    listed = {code.lower(): code for code in codes.split()}
    listed |= {google: listed[own] for google, own in aliases.items()}
    return lambda gl, hl: listed.get(hl) or listed.get(hl.partition("-")[0])
