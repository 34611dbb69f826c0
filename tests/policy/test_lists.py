import csv
import re

import pytest

from gateway.policy.lists import ListError, parse_list
from tests.support import DATA, needs_data
from tests.support.policies import policy


def parse(lines):
    return parse_list("list", lines if isinstance(lines, str) else "\n".join(lines))


def denied(lines, url):
    return not policy(deny=lines).judge.link(url).allowed


@pytest.mark.parametrize(
    "text",
    [
        "a.example\nb.example",
        "# title\n\nA.EXAMPLE  # why\n\n  b.example.\t#tag #tag",
        "127.0.0.1 localhost\n0.0.0.0 a.example\n::\tb.example # why",
        "0.0.0.0 a.example b.example",
        "*://*.a.example/*\nhttps://*.b.example/*",
        "[Adblock Plus 2.0]\n! title\n||a.example^\n||b.example^$doc",
        "*.a.example\nhttps://b.example/",
        "a.example, b.example",
        "https://a.example/,https://b.example/",
        "a.example;spam\nb.example;spam",
        'Domain type,Domain name,Contact\nCity,a.example,c.example\n,,\n"A, B",B.example,',
        "Blocked sites, 2026\n\nNote;DOMAIN\nx;a.example\ny; b.example",
        "rank\thost\n1\ta.example\n2\tb.example",
        "rank,host\n#N/A,a.example\n#2,c.example\n#DIV/0!,b.example",
        'domain\n"a.example"\nb.example',
        "a.example/,fake,,\nb.example,fake,,",
        "a.example/,fake,,\nb.example\n# note",
        "https://a.example/;satire\nhttps://b.example/;satire;x",
        "900000,a.example\n900001,b.example",
        "Top sites\n1;a.example;x\n2;b.example;y\n\n",
        "source_url,source_url_normalized\nhttps://www.a.example,a.example\n,b.example",
        '[\n {"url": "https://c.example", "domains": [\n"a.example",\n"b.example"]}]',
        '["a.example", "https://b.example/"]',
        '{"a.example": {"type": "fake", "url": "https://c.example"}, "b.example": {}}',
        '{"version": "1.2", "blocklist": ["a.example", "b.example"]}',
        '||a.example^$doc,popup\n||b.example^$all,reason="x, y"',
        "||c.org^\n||a.example^\n||c.org^$badfilter\n||b.example^\n||b.example^$doc,badfilter",
        "! name: x\n$discard,site=a.example\n$site=b.example,discard\n$boost=2,site=c.example",
        "address=/a.example/#\nserver=/b.example/",
        "local=/a.example/b.example/",
        'server:\nlocal-zone: "a.example." always_nxdomain\n  local-data: "b.example A 0.0.0.0"',
        "$TTL 2h\n@ IN SOA localhost. root.localhost. (1 6h 1h 1w 2h)\n  IN NS localhost.\n"
        "a.example CNAME .\n*.a.example CNAME .\n"
        "$ORIGIN rpz.lan.\nb.example.rpz.lan. 60 IN CNAME *.",
        ".a.example\n.b.example",
    ],
)
def test_every_format_reads_alike(text):
    rules = parse(text).to_deny()
    assert rules.hosts() == ["a.example", "b.example"]
    assert not rules.patterns


def test_a_stray_line_break_inside_a_line_is_no_crash():
    assert parse(["x\ry,z", "a.example"]).rules.hosts() == ["a.example"]


def test_unusable_lines_are_counted_by_kind_and_never_become_rules():
    lines = {
        "/spam\\d+/": "regular expression",
        "news.example##.advert": "cosmetic rule",
        "##.advert": "cosmetic rule",
        "localhost": "dotless name",
        "192.0.2.1": "IP address",
        "||news.example^$third-party": "conditional rule",
        "@1*://*.news.example/*": "highlight rule",
        "news.example is down": "not a rule",
        "https://app.example/#/docs": "rule on a fragment",
        "ne*ws.example": "invalid domain",
    }
    for line, kind in lines.items():
        parsed = parse(["a.example", line])
        assert (parsed.rules.hosts(), parsed.skipped) == (["a.example"], {kind: 1})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n<!DOCTYPE html>\n<p>\nexample.org\n", "HTML"),
        ('{"message": "Not Found"}', "JSON"),
        ("404: Not Found", "no usable rule"),
        ("# only comments\n", "no usable rule"),
        ("@@||a.example^", "no usable rule"),
        ("hostnames:\n  remove:\n    - '(.*\\.)?a\\.example$'\n    - a.example", "SearXNG"),
        ("google.com##.g:has(a[href*='a.example'])", "cosmetic"),
        ('{"allow": ["a.example"], "block": ["b.example"]}', "no one list"),
        ('{"message": "Moved", "documentation_url": "https://docs.example/"}', "JSON"),
        ('["a.example", "b.exa', "broken JSON"),
        ("$boost,site=a.example", "include_lists"),
        ('domain,note\na.example,"open\nb.example,x\n', "broken CSV"),
    ],
)
def test_what_is_not_a_list_is_refused(text, cause):
    with pytest.raises(ListError, match=cause):
        parse(text).to_deny()


RULES = ["||medium.example/@name", "*://*.medium.example/@name/*", "medium.example/@name"]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "path",
    [
        *("/@name", "/@name/post", "/@name?x=1", "/@NAME/", "/%40name/x", "/%2540name/x"),
        *("/x/../@name/", "/x/%2e%2e/@name", "//@name", "/x%2F..%2F@name", "/./@name;x"),
        "/@name/" + "x" * 9000,
    ],
)
def test_a_path_rule_holds_against_escapes_and_dot_segments(rule, path):
    assert denied([rule], f"https://www.medium.example{path}")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("path", ["", "/@other", "/x/@name", "/@name/../@other", "/?u=/@name"])
def test_a_path_rule_leaves_the_rest_of_its_host(rule, path):
    assert not denied([rule], f"https://medium.example{path}")


@pytest.mark.parametrize("rule", RULES)
def test_an_allowed_path_cannot_be_climbed_out_of_or_extended(rule):
    judge = policy(allow=[rule]).judge
    assert judge.link("https://medium.example/@name/post").allowed
    for path in ("/", "/@name/../@x", "/@name/..%2F@x", "/@x%2F..%2F@name", "/@name-fake"):
        assert not judge.link(f"https://medium.example{path}").allowed


@pytest.mark.parametrize("form", ["{}", "{}, spam", "url\n{}", 'id,url\n1,"{}"'])
@pytest.mark.parametrize("path", ["/wiki/Washington,_D.C.", "/story/0,1234,5.html", "/a;b"])
def test_a_separator_inside_a_path_is_part_of_it(form, path):
    lines = form.format(f"https://a.example{path}").splitlines()
    assert denied(lines, f"https://a.example{path}")
    assert not denied(lines, f"https://a.example{re.split('[,;]', path)[0]}")


@pytest.mark.parametrize("rule", ["||a.example/|", "*://*.a.example/"])
def test_a_rule_for_the_home_page_is_not_widened_to_its_host(rule):
    judge = policy(allow=[rule]).judge
    paths = ("", "/?x=1", "/@anyone")
    assert [judge.link(f"https://a.example{p}").allowed for p in paths] == [True, True, False]


def test_each_name_on_a_line_stands_or_falls_alone():
    parsed = parse(["a.example, bücher.de", "0.0.0.0 ad_server.example c.example"])
    assert sorted(parsed.rules.hosts()) == ["a.example", "c.example", "xn--bcher-kva.de"]
    assert parsed.skipped == {"invalid domain": 1}


@pytest.mark.parametrize("line", ["a.example/blog, b.example", "*.a.example b.example"])
def test_a_name_after_a_path_or_wildcard_rule_is_kept(line):
    assert parse([line]).rules.hosts() == ["a.example", "b.example"]


def test_patterns_keep_their_formats_meaning():
    assert denied(["||a.example/ad"], "https://a.example/advert")
    assert not denied(["||a.example/ad^"], "https://a.example/advert")
    assert denied(["*://a.example/*"], "https://a.example/x")
    assert not denied(["*://a.example/*"], "https://www.a.example/x")
    assert denied(["*://*.a.example/*/tag/*/ai*"], "https://a.example/en/tag/x/ai-art")
    assert denied(["*://*.a.example/app?id=x/*"], "https://a.example/app?id=x&hl=en")


@pytest.mark.parametrize("exception", ["@@||good.a.example^", "@*://*.good.a.example/*"])
def test_an_exception_lifts_its_own_lists_rules(exception):
    assert not denied([exception, "a.example"], "https://good.a.example/")
    assert denied([exception, "a.example"], "https://a.example/")


def test_a_path_exception_cannot_be_climbed_out_of():
    lines = ["a.example", "@@||a.example/docs"]
    assert not denied(lines, "https://a.example/docs/1")
    assert denied(lines, "https://a.example/docs/..%2Fblog")


def public(name):
    lines = (DATA / "lists" / name).read_text(encoding="utf-8").splitlines()
    return lines, parse(lines)


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("lists/*.txt")), ids=lambda path: path.name)
def test_every_line_of_a_public_list_is_a_rule_or_counted(path):
    lines, parsed = public(path.name)
    entries = [line.strip() for line in lines if line.strip()[:1] not in ("", "#", "!")]
    regexes = [entry for entry in entries if entry.startswith("/")]
    named = [
        e for e in entries if e not in regexes and re.search(r"[\w*]\.[a-z]", e.split(" #")[0])
    ]
    assert parsed.skipped["regular expression"] == len(regexes)
    assert len(parsed.rules) == len(named)
    assert len(parsed.rules) + parsed.skipped.total() == len(entries)


@needs_data
def test_the_public_csv_gives_its_domain_column():
    lines, parsed = public("csv-dotgov.csv")
    assert parsed.rules.hosts() == [row["Domain name"] for row in csv.DictReader(lines)]


@needs_data
def test_path_rules_on_reddit_leave_the_rest_of_it():
    lines, parsed = public("ublacklist-ai.txt")
    patterns = parsed.rules.patterns
    assert (sum(map(len, patterns.values())), len(patterns["reddit.com"])) == (457, 174)
    assert denied(lines, "https://www.reddit.com/r/aiArt/comments/1/")
    assert not denied(lines, "https://www.reddit.com/")
    assert not denied(lines, "https://www.reddit.com/r/Python/")


@pytest.mark.parametrize("count", [9_999, 10_000, 25_000])
def test_every_rule_of_a_long_list_is_found_with_its_line(count):
    table = parse(f"d{n}.example" for n in range(1, count + 1)).rules.domains
    found = [table.find(f"www.d{n}.example") for n in range(count + 1)]
    assert found == [None, *((f"d{n}.example", n) for n in range(1, count + 1))]
    assert len(table) == count


@pytest.mark.parametrize("rule", [".zip", "*.zip", "||zip^", "*://*.zip/*", "address=/zip/#"])
def test_a_rule_can_name_a_top_level_domain(rule):
    assert (denied([rule], "https://a.zip/"), denied([rule], "https://zip.example/")) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    "rule", ["name.blogspot.*", "||name.blogspot.*^", "*://*.name.blogspot.*/*"]
)
def test_a_wildcard_stands_for_any_suffix(rule):
    hosts = (
        "name.blogspot.com",
        "www.name.blogspot.co.uk",
        "other.blogspot.com",
        "name.blogspot.a.org",
    )
    assert [denied([rule], f"https://{host}/") for host in hosts] == [True, True, False, False]


def test_labels_after_a_path_are_not_part_of_it_where_other_rows_show_a_table():
    lines = ["a.example,fake,,", "b.example/blog,fake,,", "c.example/a,_b,fake,,"]
    assert denied(lines, "https://b.example/blog/1")
    assert denied(lines, "https://c.example/a,_b")
    assert not denied(lines, "https://b.example/")


def test_a_list_of_exceptions_is_an_allow_list():
    assert parse(["@@||a.example^", "@@||b.example^$doc"]).to_allow().hosts() == [
        "a.example",
        "b.example",
    ]


def test_a_goggle_gives_each_side_its_own_rules():
    lines = ["$discard", "$boost,site=a.example", "$site=b.example", "/ads/$discard,site=c.example"]
    assert parse(lines).to_allow().hosts() == ["a.example", "b.example"]
    links = ("c.example/en/ads/1", "c.example/news", "a.example/")
    assert [denied(lines, f"https://{link}") for link in links] == [True, False, False]


@pytest.mark.parametrize(
    "lift",
    [
        "server=/ok.a.example/#",
        'local-zone: "ok.a.example" transparent',
        "ok.a.example CNAME rpz-passthru.",
    ],
)
def test_a_resolvers_exception_lifts_a_rule(lift):
    lines = ["a.example", lift]
    assert (denied(lines, "https://ok.a.example/"), denied(lines, "https://a.example/")) == (
        False,
        True,
    )


def test_a_name_in_json_has_its_line():
    rules = parse('{\n"domains": [\n"a.example",\n\n"b.example"]}').rules
    assert sorted(rules.domains) == [(3, "a.example"), (5, "b.example")]


@needs_data
@pytest.mark.parametrize(
    ("name", "pattern"), [("rank-domain.csv", ",(.+)"), ("goggle-copycats.goggle", "site=(.+)")]
)
def test_public_tables_and_goggles_are_read_whole(name, pattern):
    lines, parsed = public(name)
    assert set(parsed.to_deny().hosts()) == set(re.findall(pattern, "\n".join(lines)))


@pytest.mark.parametrize("separator", ",;|\t")
@pytest.mark.parametrize("header", [",type,note", "Sources\n,type,note", "source,type,note", ""])
@pytest.mark.parametrize("note", ["https://notes.example/a", "https://notes.example/a#b"])
def test_a_url_in_a_later_column_does_not_hide_the_table(separator, header, note):
    rows = [f"a.example,fake,{note}", "blog.example/news,political,reliable"]
    lines = "\n".join([header, *rows]).replace(",", separator).splitlines()
    rules = parse(lines).to_deny()
    assert rules.hosts() == ["a.example", "blog.example"]
    assert [pattern.path for pattern in rules.patterns["blog.example"]] == ["/news"]


@pytest.mark.parametrize(
    "row", ["a.example", "a.example,,https://notes.example/", "a.example,$5,#tag,more"]
)
def test_an_unnamed_first_column_is_read_whatever_the_other_rows_hold(row):
    parsed = parse([",type,note", row, "blog.example/news,political,https://notes.example/"])
    assert parsed.rules.hosts() == ["a.example", "blog.example"]
    assert [pattern.path for pattern in parsed.rules.patterns["blog.example"]] == ["/news"]
    assert (parsed.column, parsed.skipped) == ("1", {})


def test_an_unnamed_column_of_row_numbers_is_passed_over():
    assert parse([",url", "0,https://a.example/"]).rules.hosts() == ["a.example"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",type,url\na.example,fake,https://notes.example/", "unnamed first column, and .*url"),
        ("original,copy\na.example,b.example", "names in columns 1 and 2"),
        ("a.example,fake\nb.example\nblog.example/news,political,reliable", '"," on line 3'),
        ("a.example,fake\n" + "b.example\n" * 60 + "blog.example/news,x", '"," on line 62'),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(text, cause):
    with pytest.raises(ListError, match=cause):
        parse(text)


def test_tabs_do_not_make_a_table_of_a_hosts_file_or_a_zone():
    assert parse("0.0.0.0\ta.example\tb.example").rules.hosts() == ["a.example", "b.example"]
    zone = ["a.example\tCNAME\t.", "ok.a.example\tCNAME\trpz-passthru."]
    assert not denied(zone, "https://ok.a.example/")
    assert not denied(["$TTL 2h", "\tIN\tNS\tlocalhost.", *zone], "https://ok.a.example/")


def test_badfilter_cancels_a_rule_in_any_case():
    assert parse(["||a.example^", "||b.example^", "||A.EXAMPLE^$BADFILTER"]).rules.hosts() == [
        "b.example"
    ]
