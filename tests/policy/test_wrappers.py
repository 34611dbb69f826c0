import base64
from urllib.parse import quote

import pytest

from tests.support.policies import filtered, policy

DENY, ALLOW = policy(deny=["farm.example"]), policy(allow=["ok.example"])
MIRRORS = [
    "https://web.archive.org/web/2024/https://{host}/a",
    "https://web.archive.org/web/20240102030405id_/http://www.{host}:80/a?b=c",
    "http://web.archive.org/web/2024/https:/{host}/a",
    "https://web.archive.org/web/{host}",
    "https://web.archive.org//%77eb/2024*/{escaped}",
    "https://wayback.archive-it.org/123/2024/https://{host}/a",
    "https://archive.ph/2024.01.02-030405/https://{host}/a",
    "https://archive.is/newest/{host}/a",
    "https://archive.today/?run=1&url={escaped}",
    "https://r.jina.ai/https://{host}/a",
    "https://12ft.io/proxy?q={escaped}",
    "https://webcache.googleusercontent.com/search?q=cache:AbC-123xyzQJ:{host}/a+&cd=1",
    "https://webcache.googleusercontent.com/search?q=cache:https://{host}/a",
    "https://docs.google.com/viewer?embedded=true&url={escaped}",
    "https://view.officeapps.live.com/op/view.aspx?src={escaped}",
    "https://i0.wp.com/{host}/a.png?ssl=1",
    "https://images.weserv.nl/?url=ssl:{host}/a.png",
    "https://substackcdn.com/image/fetch/w_1,f_auto/{escaped}",
    "https://l.facebook.com/l.php?u={escaped}&h=x",
    "https://www.youtube.com/redirect?q={escaped}",
    "https://eur01.safelinks.protection.outlook.com/?url={escaped}&data=1",
    "https://www.bing.com/ck/a?!&&p=1&u=a1{base64}",
    "https://r.jina.ai/https://web.archive.org/web/2024/{host}/a",
]


def link_to(host, form):
    target = f"https://{host}/a"
    encoded = base64.urlsafe_b64encode(target.encode()).decode().rstrip("=")
    return form.format(host=host, escaped=quote(target, safe=""), base64=encoded)


@pytest.mark.parametrize("form", MIRRORS)
def test_a_mirror_or_counter_is_judged_by_its_target(form):
    for under in (DENY, ALLOW):
        assert not under.judge.link(link_to("farm.example", form)).allowed
        assert under.judge.link(link_to("ok.example", form)).allowed
    assert DENY.judge.link(link_to("farm.example", form)).rule.text == "farm.example"


@pytest.mark.parametrize(
    "link",
    [
        "https://reviews.example/review/farm.example",
        "https://reviews.example/?site=farm.example",
        "https://archive.org/details/farm.example",
        "https://web.archive.org/",
        "https://docs.google.com/document/d/1",
        "https://www.youtube.com/watch?v=1",
        "https://notarchive.org/web/2024/farm.example",
    ],
)
def test_a_page_about_a_site_stays(link):
    assert DENY.judge.to_fetch(link).allowed


@pytest.mark.parametrize("link", ["https://archive.ph/AbC12", "https://www.bing.com/aclick?ld=1"])
def test_a_mirror_that_hides_its_target_is_refused(link):
    assert not DENY.judge.link(link).allowed
    assert policy().judge.link(link).allowed


def test_a_rule_on_the_mirror_itself_applies_with_its_path():
    judge = policy(deny=["cdn.ampproject.org/c/s/ok.example/ads", "archive.org"]).judge
    assert not judge.link("https://ok-example.cdn.ampproject.org/c/s/ok.example/ads/1").allowed
    assert judge.link("https://ok-example.cdn.ampproject.org/c/s/ok.example/news").allowed
    assert not judge.link("https://web.archive.org/web/2024/https://ok.example/").allowed


@pytest.mark.parametrize(
    "inside",
    [
        "/https://farm.example/a",
        "/get/http:/FARM.example",
        "/?to=https%3A%2F%2Fwww.farm.example%2Fa&x=1",
        "/?to=https%253A%252F%252Ffarm.example",
        "/?a=https://ok.example&b=https://farm.example&c",
        "/?to=//farm.example/a",
        "/?to=https://user@farm.example/",
        "/?to=https://i0.wp.com/farm.example/a.png",
    ],
)
def test_a_url_to_read_is_refused_for_any_denied_url_inside_it(inside):
    link = f"https://unknown-proxy.example{inside}"
    assert (DENY.judge.link(link).allowed, DENY.judge.to_fetch(link).allowed) == (True, False)


def test_an_allowed_page_may_name_a_url_outside_the_allow_set():
    link = "https://ok.example/login?next=https://other.example/"
    assert ALLOW.judge.to_fetch(link).allowed
    assert ALLOW.judge.to_fetch(link, by_scraper=True).host == "other.example"


@pytest.mark.parametrize(("count", "allowed"), [(50, True), (51, False)])
def test_a_url_to_read_may_hold_50_others(count, allowed):
    link = "https://ok.example/?" + "scope=https%3A//ok.example/a&" * count
    assert DENY.judge.to_fetch(link).allowed is allowed
    assert ALLOW.judge.to_fetch(link, by_scraper=True).allowed is allowed


def test_an_image_proxy_hides_no_denied_image():
    row = {"link": "https://ok.example/", "imageUrl": "https://i2.wp.com/farm.example/a.png"}
    assert filtered({"images": [row]}, DENY, "images").reply == {"images": []}


@pytest.mark.parametrize(
    "link",
    [
        "https://1-farm-example.translate.goog/a?_x_tr_enc=1",
        "https://m-example.translate.goog/a?_x_tr_hp=far",
        "https://0-farm-example-0.cdn.ampproject.org/c/s/ok.example/a",
        "https://www.google.com/imgres?w=%ff&imgurl=&imgrefurl=https%3A//farm.example/%e9",
    ],
)
def test_googles_rarer_spellings_name_their_target(link):
    assert DENY.judge.link(link).rule.text == "farm.example"


def test_a_judge_that_forgets_old_hosts_still_refuses():
    judge = policy(deny=["farm.example"]).judge
    hosts = (f"{n}.{site}.example" for n in range(6000) for site in ("farm", "ok"))
    assert [judge.link(f"https://{host}/").allowed for host in hosts] == [False, True] * 6000
