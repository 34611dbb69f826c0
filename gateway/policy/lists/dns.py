"""Resolvers' block lists: dnsmasq, unbound, and response policy zones."""

import re

from gateway.policy.hosts import ORDINARY_NAME
from gateway.policy.lists.found import RuleList, Skip, pattern_of

COMMON = (
    rf"(?:address|local)=/{ORDINARY_NAME}/(?:#|0\.0\.0\.0)?"
    rf'|local-zone: "{ORDINARY_NAME}\.?" (?:always_nxdomain|always_null|static)'
    rf"|(?:\*\.)?{ORDINARY_NAME} cname \."
)

_DNSMASQ = re.compile(r"(address|local|server)=/(.+)/([^/]*)")
_UNBOUND = re.compile(r"""local-(?:zone|data):\s*["']?([^\s"']+)["']?\s*(\S*).*""")
_RECORD = re.compile(r"(\S+)\s+(?:\d+\s+)?(?:in\s+)?(?:cname|a|aaaa)\s+(\S*[.:]\S*)")
_PREAMBLE = re.compile(
    r"server:\Z|\$ttl\s|(?:\S+\s+)?(?:\d+\s+)?(?:in\s+)?(?:soa|ns)\s|[\d\s]*\)\Z"
)


def read(line: str, number: int, found: RuleList) -> bool:
    if line.startswith("$origin"):
        found.origin = "." + line.removeprefix("$origin").strip()
        return True
    if match := _DNSMASQ.fullmatch(line):
        names, passes = match[2].split("/"), match[1] == "server" and match[3] == "#"
    elif match := _UNBOUND.fullmatch(line):
        names, passes = [match[1]], match[2].endswith("transparent")
    elif match := _RECORD.fullmatch(line):
        if re.search(r"\.rpz-(?:ip|nsip|nsdname|client-ip)\b", match[1]):
            raise Skip("conditional rule")
        names, passes = [match[1].removesuffix(found.origin)], match[2] == "rpz-passthru."
    else:
        return bool(_PREAMBLE.match(line))
    for name in names:
        with found.counting_skips():
            found.add(pattern_of(name.lstrip("*."), None, number, dotless=True), exception=passes)
    return True
