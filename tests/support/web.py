"""A small web on loopback. One server stands for every site, told apart by the Host header."""

from tests.support import toml
from tests.support.upstream import Answer

SITES = ("ok", "other", "bad", "news", "shop")
PROSE = "Foxes live in forests, fields and cities, where they hunt at dusk. " * 4


def html(body=f"<p>{PROSE}</p>", head="<title>Foxes</title>", **options):
    page = f"<!doctype html><html><head>{head}</head><body><main>{body}</main></body></html>"
    return served(page.encode(), "text/html; charset=utf-8", **options)


def served(body, media, **options):
    return Answer(body, headers={"content-type": media, **options.pop("headers", {})}, **options)


def redirect(location, status=302):
    return Answer(b"", status, {"location": location})


def pdf(text, trailer="", drawn=""):
    content = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET {drawn}"
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    font += "/ExtGState<</Clear<</ca 0>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]/Contents 4 0 R/Resources{font}>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
    ]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    file = f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF"
    return served(file.encode(), "application/pdf")


class Web:
    """`web["ok/a"] = answer` puts a page at `web.url("ok/a")`. The rest is 404."""

    def __init__(self, server):
        self.server, self._pages = server, {}
        server.answers(lambda seen: self._pages.get(_place(seen), Answer(b"", 404)))

    def __setitem__(self, place, answer):
        self._pages[place] = answer

    def url(self, place):
        site, _, path = place.partition("/")
        return f"{self.server.url.partition(':')[0]}://{site}.example:{self.server.port}/{path}"

    @property
    def visits(self):
        return [place for seen in self.server.seen if "robots" not in (place := _place(seen))]

    @property
    def sites(self):
        return {_place(seen).partition("/")[0] for seen in self.server.seen}

    def reader(self, *settings, networks=("127.0.0.1",)):
        """The `[reader]` table that reaches it."""
        hosts = ", ".join(f'"{site}.example" = "127.0.0.1"' for site in SITES)
        reach = [f"hosts = {{ {hosts} }}", f"ports = [{self.server.port}]"]
        return "\n".join([*reach, f"allow_networks = {toml(networks)}", *settings])


def _place(seen):
    return seen.headers["host"].partition(".")[0] + seen.path
