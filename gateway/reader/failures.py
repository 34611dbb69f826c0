"""The ways in which reading a page fails."""

from gateway.core.errors import GatewayError

BOT_WALL = "is a bot wall, which asks for proof that a person is there"


class PageError(GatewayError):
    """A failed read. Unless it is `final`, a scraper may be given `url`, the last one judged."""

    def __init__(self, status: int, code: str, message: str, *, final: bool = False) -> None:
        super().__init__(status, code, message)
        self.final = final
        self.url: str | None = None


def unreadable(why: str, *, final: bool = False) -> PageError:
    return PageError(502, "page_unreadable", f"the page {why}", final=final)


def address_denied(why: str) -> PageError:
    return PageError(403, "address_denied", why, final=True)


def robots_denied(why: str) -> PageError:
    return PageError(403, "robots_denied", f"the site's robots.txt {why}")
