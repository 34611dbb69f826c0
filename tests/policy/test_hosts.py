import pytest

from gateway.policy.addresses import points_inward
from gateway.policy.hosts import breadcrumb_host, host_of, normalize_domain


@pytest.mark.parametrize(
    ("entry", "domain"),
    [
        ("Example.ORG.", "example.org"),
        ("bücher.de", "xn--bcher-kva.de"),
        ("XN--BCHER-KVA.de", "xn--bcher-kva.de"),
        ("مثال.example", "xn--mgbh0fb.example"),
        ("faß.de", "xn--fa-hia.de"),
        ("ｅｘａｍｐｌｅ。org", "example.org"),
        ("r3---x.example.org", "r3---x.example.org"),
        ("💩.example", "xn--ls8h.example"),
        ("1password.com", "1password.com"),
        (f"{'a' * 63}.org", f"{'a' * 63}.org"),
    ],
)
def test_an_entry_is_normalised(entry, domain):
    assert normalize_domain(entry) == domain
    assert host_of(f"https://{entry}/") == domain


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("", "blank"),
        ("  ", "blank"),
        (" a.org", "spaces"),
        ("a.org\n", "spaces"),
        ('"a.org"', "quotes"),
        ("'a.org'", "quotes"),
        ("https://a.org", "URL"),
        ("a.org/docs", "path"),
        ("a.org:443", "port"),
        ("me@a.org", "user-info"),
        ("*.a.org", "wildcard"),
        ("10.0.0.1", "IP address"),
        ("0x7f.0x1", "IP address"),
        ("[::1]", "IP address"),
        ("localhost", "single label"),
        ("a..org", "empty label"),
        (".a.org", "empty label"),
        ("a.org..", "two dots"),
        ("a_b.org", "underscore"),
        ("-a.org", "hyphen"),
        ("a-.org", "hyphen"),
        (f"{'a' * 64}.org", "63"),
        (".".join(["a" * 63] * 4), "253"),
        ("xn--a.org", "punycode"),
        ("xn--999999999.org", "punycode"),
        ("a.org,b.org", "more than one"),
        ("a.org?x", "character"),
        ("ü／x.org", "character"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(entry, cause):
    with pytest.raises(ValueError, match=cause):
        normalize_domain(entry)


@pytest.mark.parametrize(
    "link",
    [
        *("/relative", "//a.org/", "ftp://a.org/", "javascript:alert(1)", "https:a.org", ""),
        *("https://a.org:99999/", "https://a.org:x/", "https://me@a.org/", "https://a.org\\@b.org"),
        *("https://a.org/\\x", "https://a.org/\n", "https://a.\torg/", " https://a.org/"),
        *("https://%61.org/", "https://a_b.org/", "https://a＿b.org/", "https://a.org../"),
        *("https://a..org/", "https:///a.org", "httpſ://a.org", f"https://{'a.' * 200}org/"),
        *("https://a\u00ad.org/", "https://\U0001ffff.org/"),
        *("https://\U00016121\ufd41", "https://7ooo\u0883\u317d", "https://1a.\u05d0\u05d1/"),
        *(None, 5, ["https://a.org/"], {}),
    ],
)
def test_a_malformed_link_has_no_host(link):
    assert host_of(link) is None


@pytest.mark.parametrize(
    ("link", "inward"),
    [
        *((f"http://{host}/a.png", True) for host in ("127.0.0.1", "10.1.2.3", "169.254.0.9")),
        *((f"http://{host}/a.png", True) for host in ("0x7f.1", "2130706433", "134744072", "0")),
        *((f"http://{host}/a.png", True) for host in ("[::1]", "[::ffff:8.8.8.8]", "[fd00::1]")),
        *((f"http://{host}/a.png", True) for host in ("LOCALHOST.", "a.localhost", "intranet")),
        ("http://a.org@127.0.0.1/", True),
        ("//127.0.0.1/a.png", True),
        ("file:///a.png", True),
        # A browser refuses a zone, but curl and Python take it.
        ("http://[fe80::1%25eth0]/a.png", True),
        ("http://8.8.8.8/a.png", False),
        ("https://my_bucket.cdn.example/a.png", False),
        ("/logo.png", False),
    ],
)
def test_inward_addresses_are_known_in_any_spelling(link, inward):
    assert points_inward(link) is inward


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("https://www.a.org › docs › x", "www.a.org"),
        ("A.org/docs", "a.org"),
        ("bücher.de", "xn--bcher-kva.de"),
        ("460+ likes  ·  2 years ago", None),
        ("1.2K likes", None),
        ("Node.js tutorials", None),
    ],
)
def test_a_breadcrumb_names_a_host_only_at_its_start(text, host):
    assert breadcrumb_host(text) == host
