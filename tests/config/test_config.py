import pytest

from gateway.core.endpoints import SCRAPE, SEARCH
from gateway.core.errors import ConfigError
from tests.support import toml
from tests.support.gateway import KEY, client, upstream_table

SECRET = "s3cr3t9f8e7d6c"
MAIN = '[upstreams.main]\napi_key = "k"\n'


def faults(site):
    with pytest.raises(ConfigError) as error:
        site.load()
    return [str(fault).removeprefix(f"{site.folder}/") for fault in error.value.faults]


def write_config(site, text):
    site.write(site.config, f'policy_dir = "policies"\n{text}')


@pytest.mark.parametrize(
    ("configured", "variable", "used"),
    [
        (" https://a.example/prefix// ", "https://b.example", "https://a.example/prefix"),
        ("  ", " http://10.0.0.1:81/ ", "http://10.0.0.1:81"),
        ("", " ", "https://google.serper.dev"),
        ("http://[::1]:9", "nonsense", "http://[::1]:9"),
    ],
)
def test_the_endpoint_is_the_setting_then_the_variable_then_serpers(
    site, monkeypatch, configured, variable, used
):
    monkeypatch.setenv("SERPER_BASE_URL", variable)
    site.configure(upstreams=upstream_table("main", configured))
    snapshot = site.load()
    assert snapshot.upstreams["main"].base_url == used
    assert bool(snapshot.routes_of["default"][SCRAPE].upstreams) == (
        used == "https://google.serper.dev"
    )


@pytest.mark.parametrize(
    "url",
    [
        *("a.example", "ftp://a.example", "https://", "https:///x", "https:a.example"),
        *("https://a.example:0", "https://a.example:99999", "https://a.example:", "http://a b"),
        *("https://a.example?", "https://a.example/#", f"https://u:{SECRET}@a.example/?{SECRET}"),
    ],
)
def test_an_invalid_endpoint_is_an_error_and_never_a_fall_back(site, monkeypatch, url):
    site.configure(upstreams=upstream_table("main", url))
    (fault,) = faults(site)
    assert fault.startswith("gateway.toml: upstreams.main.base_url: must")
    assert SECRET not in fault
    monkeypatch.setenv("SERPER_BASE_URL", url)
    site.configure(upstreams=upstream_table("main", ""))
    assert "SERPER_BASE_URL must" in faults(site)[0]


async def test_scraping_is_off_until_it_has_a_host_of_its_own(start, upstream):
    gateway = await start(upstreams=upstream_table("main", f"{upstream.url}/prefix/"))
    response = await gateway.post("/scrape", {"url": "https://ok.example/"})
    assert (response.status_code, "scrape_base_url" in response.text) == (400, True)
    await gateway.search()
    assert [seen.path for seen in upstream.seen] == ["/prefix/search"]


@pytest.mark.parametrize("key", [None, "", " \n", '""', "''", f'"{SECRET}"', f"{SECRET}\nx", "ké"])
def test_an_unusable_key_names_its_variable_and_not_its_value(site, monkeypatch, key):
    if key is not None:
        monkeypatch.setenv("SERPER_API_KEY", key)
    write_config(site, "[upstreams.main]")
    (fault,) = faults(site)
    assert "the variable SERPER_API_KEY" in fault
    assert SECRET not in fault


def test_files_saved_on_windows_read_as_clean_ones(site):
    site.configure(upstreams=upstream_table("main", site.url, 'api_key_file = "key"', key=None))
    site.write("key", f"{KEY}\n")
    for path in (site.config, site.policy, site.folder / "key"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    snapshot = site.load()
    assert snapshot.upstreams["main"].key == KEY
    assert snapshot.anonymous.policy.enforced[SEARCH].steering.deny == ("bad.example",)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "upstreams: none is defined"),
        ("[upstreams", "is not valid TOML"),
        (
            f"{MAIN}max_retry = 1",
            "upstreams.main.max_retry: unknown key; did you mean max_retries?",
        ),
        (f"{MAIN}listen = 1", "upstreams.main.listen: does not belong here"),
        (f"{MAIN}max_retries = 4", "upstreams.main.max_retries: must be less than or equal to 3"),
        (f"{MAIN}max_retries = true", "upstreams.main.max_retries: must be a whole number"),
        (f"{MAIN}max_retries = 1.0", "upstreams.main.max_retries: must be a whole number"),
        (f"{MAIN}retry_budget_seconds = 0", "upstreams.main.retry_budget_seconds: must be greater"),
        (f"{MAIN}retry_budget_seconds = 301", "upstreams.main.retry_budget_seconds: must be less"),
        (f"{MAIN}timeout_seconds = nan", "upstreams.main.timeout_seconds: must be a finite"),
        (f'{MAIN}provider = "{SECRET}"', "upstreams.main.provider: must be one of: serper"),
        (f'{MAIN}api_key_env = "X"', "upstreams.main.api_key_env: set exactly one of"),
        (f"{MAIN}forward_caller_key = true", "upstreams.main.forward_caller_key: works only"),
        (f'[upstreams.a]\napi_key_env = "{SECRET}"', "upstreams.a.api_key_env: the variable that"),
        (f'[upstreams.a]\napi_key_file = "{SECRET}"', "upstreams.a.api_key_file: the file that"),
        (f"[upstreams.a]\napi_key = [{toml(SECRET)}]", "upstreams.a.api_key: must be a string"),
        ('[upstreams."a b"]\napi_key = "k"', "upstreams.a b: must be named with"),
        ("upstreams = 1", "upstreams: must be a table"),
        (f'{MAIN}[upstreams.b]\napi_key = "k"', "routes.default: is needed with several"),
        (f'{MAIN}[routes]\ndefault = ["main", "{SECRET}"]', "routes.default[1]: must be one of"),
        (f"{MAIN}[routes]\ndefault = [1]", "routes.default[0]: must be a string"),
        (f"{MAIN}[routes]\ndefault = []", "routes.default: must list its upstreams"),
        (f'{MAIN}[routes]\ndefault = "main"', "routes.default: must be a list"),
        (f'{MAIN}[routes]\nweb = ["main"]', "routes.web: must be one of"),
        (
            f'{MAIN}[routes]\nscrape = {{fuse = ["main"]}}',
            "routes.scrape.fuse: /scrape has no rows",
        ),
        (f'default_policy = "{SECRET}"\n{MAIN}', "default_policy: there is no such file"),
        (f'{MAIN}[server]\nlisten = "{SECRET}"', "server.listen: must be HOST:PORT"),
        (f'{MAIN}[server]\nlisten = "0.0.0.0:80"', "server.listen: is open beyond this machine"),
        (f'{MAIN}[server]\nadmin_listen = "[::]:80"', "server.admin_listen: is open beyond"),
        (f'{MAIN}[server]\nredis_url = "redis://:{SECRET}@a:b"', "server.redis_url: must be like"),
        (f"{MAIN}[server]\nallow_anonymous = true\n{client('a')}", "server.allow_anonymous: would"),
        (f"{MAIN}[clients.a]", "clients.a.key_sha256: set exactly one of"),
        (f'{MAIN}[clients.a]\nkey_sha256 = "{SECRET}"', "clients.a.key_sha256[0]: must be 64 hex"),
        (MAIN + client("a", 'policy = "x"'), "clients.a.policy: there is no x.toml"),
        (MAIN + client("a") + client("a").replace(".a]", ".b]"), "clients.b: has the same key"),
        (
            f"[upstreams.a]\nforward_caller_key = true\n{client('a')}",
            "upstreams.a.forward_caller_key: cannot be combined",
        ),
    ],
)
def test_a_bad_config_gives_one_fault_with_its_key_and_no_value(site, text, fault):
    write_config(site, text)
    (found,) = faults(site)
    assert found.startswith(f"gateway.toml: {fault}")
    assert SECRET not in found


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "has no rule; add one, or write allow_all = true"),
        ("exclude_domains = []\nmax_results = 3", "has no rule"),
        ('allow_all = true\nexclude_domains = ["a.org"]', "allow_all: contradicts"),
        ('exclude_domains = "a.org"', "exclude_domains: must be a list"),
        ('exclude_domains = ["a.org", 5]', "exclude_domains[1]: must be a string"),
        ("""exclude_domains = ['"a.org"']""", "exclude_domains[0]: has quotes inside the string"),
        (
            f"include_domains = {toml([f'd{n}.org' for n in range(11)])}",
            "include_domains[10]: at most 10 domains fit here; move them to a file in include_l",
        ),
        ('exclude_domain = ["a.org"]', "exclude_domain: unknown key; did you mean exclude_domains"),
        ('allow_all = true\nendpoints = ["web"]', "endpoints[0]: must be one of: search"),
        ('allow_all = true\nmode = "audit"', "mode: must be 'enforce' or 'report'"),
        ('extends = "nobody"', "extends: there is no nobody.toml"),
        ('extends = "default"', "extends: is a cycle (default -> default)"),
        ('exclude_lists = ["gone.txt"]', "exclude_lists[0]: the file that it names does not exist"),
        ("allow_all = true".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_bad_policy_gives_one_fault_with_its_key(site, text, fault):
    site.write(site.policy, text)
    (found,) = faults(site)
    assert found.startswith(f"policies/default.toml: {fault}")


def test_entries_are_normalised_and_then_counted(site):
    site.write(site.policy, f"exclude_domains = {toml(['B.org.', 'a.org'] + ['b.org'] * 10)}")
    assert site.load().anonymous.policy.enforced[SEARCH].steering.deny == ("b.org", "a.org")


def test_every_fault_is_listed_at_once(site):
    write_config(site, 'typo = 1\n[upstreams.main]\nmax_retries = 9\nbase_url = "x"')
    site.write(site.policy, 'exclude_domains = ["*.a.org", "ok.org", "a.org/x"]')
    site.write("policies/other.toml", "=")
    assert len(faults(site)) == 7


@pytest.mark.parametrize(
    "text",
    [
        f"allow_anonymous = true\n{MAIN}",
        MAIN + client("a"),
        f"{MAIN}[clients]",
        "[upstreams.a]\nforward_caller_key = true",
    ],
)
def test_a_public_listener_needs_clients_or_an_explicit_choice(site, text):
    write_config(site, f'[server]\nlisten = "0.0.0.0:80"\n{text}')
    assert site.load().server.listen.host == "0.0.0.0"
