"""Lists, TLDs, `extends`, report mode and policy tests, through the running gateway."""

import gzip

import pytest

from gateway.config import lists
from gateway.core.errors import ConfigError
from tests.support.gateway import DENY

OK, BAD, GOV = "https://ok.example/a", "https://bad.example/a", "https://agency.gov/a"
LIST = "policies/list.txt"


@pytest.fixture(autouse=True)
def _three_results(upstream):
    upstream.returns(OK, BAD, GOV)


def sent(upstream):
    return upstream.seen[-1].json["q"]


async def test_all_include_keys_form_one_allow_set(site, start, upstream):
    site.write(LIST, "ok.example")
    gateway = await start(
        policy='include_domains = ["a.org"]\ninclude_tlds = [".GOV"]\ninclude_lists = ["list.txt"]'
    )
    assert await gateway.links() == [OK, GOV]
    assert sent(upstream) == "(query) (site:a.org OR site:gov OR site:ok.example)"
    assert await gateway.links("x" * 490) == [OK, GOV]
    assert sent(upstream) == "x" * 490


async def test_deny_lists_and_tlds_filter_but_are_never_sent(site, start, upstream):
    site.write(LIST, "bad.example")
    gateway = await start(policy='exclude_tlds = ["gov"]\nexclude_lists = ["list.txt"]')
    assert await gateway.links() == [OK]
    assert sent(upstream) == "query"


async def test_an_exception_does_not_reach_into_another_list(site, start):
    site.write(LIST, "bad.example\nok.example\n@@||bad.example^\n@@||ok.example^")
    site.write("policies/other.txt", "bad.example")
    gateway = await start(policy='exclude_lists = ["list.txt", "other.txt"]')
    assert await gateway.links() == [OK, GOV]


async def test_a_child_can_only_narrow(site, start, upstream):
    site.write("policies/root.toml", f"{DENY}\nmax_results = 5")
    site.write("policies/base.toml", 'extends = "root"\ninclude_tlds = ["example"]')
    gateway = await start(
        policy='extends = "base"\ninclude_domains = ["ok.example", "agency.gov"]\nmax_results = 9'
    )
    upstream.returns(BAD, GOV, *[OK] * 8)
    assert await gateway.links() == [OK] * 5
    assert sent(upstream) == "(query) (site:ok.example) -site:bad.example"


def test_a_cycle_is_named(site):
    site.write(site.policy, 'extends = "other"')
    site.write("policies/other.toml", 'extends = "default"')
    with pytest.raises(ConfigError, match="default -> other -> default"):
        site.load()


async def test_report_mode_delivers_everything_and_logs_what_would_go(start, upstream):
    gateway = await start(policy=f'{DENY}\nmode = "report"\nendpoints = ["search"]')
    assert await gateway.links() == [OK, BAD, GOV]
    assert sent(upstream) == "query"
    denial = {"host": "bad.example", "rule": "denied by bad.example (default.toml:1)"}
    assert (gateway.last.refused, gateway.last.would_refuse) == ([], [denial])
    assert (await gateway.post("/scrape", {"url": BAD})).status_code == 200
    closed = {"host": None, "rule": "the policy does not allow /scrape"}
    assert gateway.last.would_refuse == [denial, closed]


async def test_a_reporting_child_does_not_switch_off_its_parent(site, start, upstream):
    site.write("policies/base.toml", DENY)
    gateway = await start(policy='extends = "base"\nmode = "report"\nexclude_tlds = ["gov"]')
    assert await gateway.links() == [OK, GOV]
    assert sent(upstream) == "(query) -site:bad.example"
    assert [refusal["host"] for refusal in gateway.last.would_refuse] == ["agency.gov"]


async def test_a_child_cannot_reopen_an_endpoint(site, start, upstream):
    site.write("policies/base.toml", 'allow_all = true\nendpoints = ["search", "news"]')
    gateway = await start(policy='extends = "base"\nendpoints = ["search", "images"]')
    paths = ("/search", "/news", "/images")
    assert [(await gateway.post(p, {"q": "q"})).status_code for p in paths] == [200, 403, 403]
    assert len(upstream.seen) == 1


async def test_an_exemption_lifts_only_its_own_policys_rules(site, start, upstream):
    exempting = 'include_tlds = ["gov"]\nexempt_endpoints = ["images"]'
    site.write("policies/base.toml", DENY)
    gateway = await start(policy=exempting)

    async def images():
        return [row["link"] for row in (await gateway.post("/images", {"q": "q"})).json()["images"]]

    assert (await images(), sent(upstream)) == ([OK, BAD, GOV], "q")
    assert await gateway.links() == [GOV]
    await gateway.edit_policy(f'extends = "base"\n{exempting}')
    assert await images() == [OK, GOV]


async def test_a_list_that_fails_the_policys_own_tests_is_held_back(site, start):
    site.write(LIST, "bad.example")
    tests = f'[tests]\nallow = ["{OK}"]\ndeny = ["{BAD}"]'
    gateway = await start(policy=f'exclude_lists = ["list.txt"]\n{tests}')
    await gateway.edit(LIST, "# new\nok.example")
    assert (
        "tests.allow[0]: test failed: the URL is refused by the rule at list.txt:2"
        in gateway.faults
    )
    assert "tests.deny[0]: test failed: the URL is allowed" in gateway.faults
    assert await gateway.links() == [OK, GOV]


def test_a_test_that_could_never_fail_is_an_error(site):
    site.write(site.policy, f'{DENY}\n[tests]\ndeny = ["ok.example"]')
    with pytest.raises(ConfigError, match="must be a whole URL"):
        site.load()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html><body>502 Bad Gateway</body></html>", "HTML"),
        (gzip.compress(b"ok.example", mtime=0), "binary"),
        ("", "no usable rule"),
        ("ok.example\n" * 200, "larger than the limit"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
async def test_what_is_not_a_list_keeps_the_last_good_policy(
    quick_reload, site, start, monkeypatch, content, cause
):
    monkeypatch.setattr(lists, "MAX_LIST_BYTES", 2048)
    site.write(LIST, "bad.example")
    gateway = await start(policy='exclude_lists = ["list.txt"]')
    await gateway.edit(LIST, content)
    assert cause in gateway.faults
    assert await gateway.links() == [OK, GOV]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
async def test_a_list_from_a_spreadsheet_reads_as_a_clean_one(site, start, newline):
    rows = ["\ufeffOur list;", ";", "Reason;Domain", "spam;BAD.EXAMPLE ", ";", "x;agency.gov"]
    site.write(LIST, newline.join(rows))
    assert await (await start(policy='exclude_lists = ["list.txt"]')).links() == [OK]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_reads_alike_in_any_usual_encoding(site, encoding):
    site.write(LIST, "domain\r\nbücher.de\r\n".encode(encoding))
    site.write(site.policy, 'exclude_lists = ["list.txt"]')
    assert site.load().policies.lists["list.txt"].rules.hosts() == ["xn--bcher-kva.de"]


async def test_policies_share_a_list_and_an_unchanged_one_is_not_parsed_again(site, start):
    site.write(LIST, "bad.example")
    site.write("policies/other.toml", 'exclude_lists = ["./list.txt"]')
    gateway = await start(policy='exclude_lists = ["list.txt"]')

    def rule_sets():
        policies = gateway.gateway.config.snapshot.policies.by_name.values()
        return {policy.layers[0].deny[0] for policy in policies}

    (shared,) = rule_sets()
    await gateway.edit_policy('exclude_lists = ["list.txt"]\nmax_results = 5')
    await gateway.edit(LIST, "bad.example")
    assert rule_sets() == {shared}
    await gateway.edit(LIST, "ok.example")
    assert await gateway.links() == [BAD, GOV]
