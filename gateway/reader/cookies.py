"""The cookies of one read. Each goes back only to the host that set it."""

import ada_url
import httpx

MAX_COOKIES = 50
"""From one reply."""
MAX_COOKIE_BYTES = 4096


class Cookies:
    def __init__(self) -> None:
        self._set: dict[str, list[tuple[str, list[str]]]] = {}

    def take(self, url: ada_url.URL, headers: httpx.Headers) -> bool:
        """Keep a reply's cookies, and return whether it had any."""
        lines = headers.get_list("set-cookie")[:MAX_COOKIES]
        lines = [line for line in lines if len(line) <= MAX_COOKIE_BYTES and line.isascii()]
        if lines:
            self._set.setdefault(url.hostname, []).append((url.origin + url.pathname, lines))
        return bool(lines)

    def header(self, url: ada_url.URL) -> str:
        # Most cookies are never sent back, so they are parsed only now.
        if url.hostname not in self._set:
            return ""
        jar = httpx.Cookies()
        try:
            for source, lines in self._set[url.hostname]:
                headers = [("set-cookie", line) for line in lines]
                request = httpx.Request("GET", source)
                jar.extract_cookies(httpx.Response(200, headers=headers, request=request))
            request = httpx.Request("GET", url.origin + url.pathname, cookies=jar)
        except httpx.InvalidURL:
            return ""
        return str(request.headers.get("cookie", ""))
