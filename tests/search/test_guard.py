"""The query guard. Every credential here is made up, and split so that no scanner finds it."""

import json
import lzma
import string
import zlib
from urllib.parse import quote

import pytest

from gateway.core.errors import ConfigError
from gateway.policy.sensitive import personal_data_in, secrets_in
from tests.support import DATA, needs_data
from tests.support.gateway import DENY, KEY, client
from tests.support.model import answer_table, plans, says

AWS = "AKIA" + "ABCDEFGH23456722"
MAIL = "ada@mail.example"


def checksummed(body="x" * 30):
    digits, crc = (
        string.digits + string.ascii_uppercase + string.ascii_lowercase,
        zlib.crc32(body.encode()),
    )
    return "ghp_" + body + "".join(digits[crc // 62**place % 62] for place in range(5, -1, -1))


def found(text):
    return [
        text[start:end] for find in (secrets_in, personal_data_in) for start, end, _ in find(text)
    ]


@pytest.mark.parametrize(
    "value",
    [
        *(AWS, checksummed(), "sk-" + "ant-" + "a1" * 20, "AIza" + "b" * 35, "xoxb-" + "12" * 12),
        "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjMifQ." + "c" * 20,
        "-----BEGIN " + "RSA PRIVATE KEY-----\nMIIEabcdefgh\n-----END RSA PRIVATE KEY-----",
        *(MAIL, "4111 1111 1111 1111", "GB82 WEST 1234 5698 7654 32", "219-09-9999"),
    ],
)
def test_it_is_found_whole(value):
    assert found(f"why does ({value}) fail") == [value]


@pytest.mark.parametrize(
    "text",
    [
        *("9fceb02d0ae598e95dc970b74767f19372d61af8", "123e4567-e89b-12d3-a456-426614174000"),
        *("ISBN 978-0-306-40615-7", "react@18.2.0 1.2.3.4", "4111 1111 1111 1112", "sk-learn"),
        *(checksummed()[:-1] + "_", checksummed().replace("xx", "xy"), "https://a.example:8080/@b"),
        "what is -----BEGIN " + "PRIVATE KEY----- for",
    ],
)
def test_what_only_looks_like_one_passes(text):
    assert found(text) == []


@pytest.mark.parametrize("before", [0, 23_990, 31_990, 100_000])
async def test_it_is_found_anywhere_in_a_long_field(gateway, upstream, before):
    await gateway.search(other=f"{' ' * before}{AWS}{' ' * 40_000}")
    assert upstream.seen[0].json["other"].strip() == "[redacted]"


@needs_data
def test_real_questions_pass():
    for file in (DATA / "questions").glob("*.xz"):
        questions = json.loads(lzma.decompress(file.read_bytes()))["questions"]
        assert [found(each["q"]) for each in questions] == [[]] * len(questions) != []


async def test_by_default_credentials_leave_by_no_field_or_door(start, upstream):
    own = "key-a-long-client-name"
    gateway = await start(client(own[4:]), policy="allow_all = true", server="log_queries = true")
    encoded = "".join(f"%{byte:02X}" for byte in AWS.encode())
    text = f"{AWS} db://u:hunter2@h x?t={encoded} {KEY} ({own}) {MAIL}"
    batch = [{"q": "plain"}, {"q": text, "location": AWS, "other": {"deep": [AWS]}}]
    reply = (await gateway.post("/search", batch, own[4:])).json()[1]
    sent = f"[redacted] db://u:[redacted]@h [redacted] [redacted] ([redacted]) {MAIL}"
    assert (upstream.seen[0].json[1]["q"], reply["gateway"]["redacted"]) == (sent, 7)
    assert {"kind": "aws_key", "action": "redact"} in gateway.last.guard
    for path, body in (("/tavily/search", {"query": text}), ("/answer", {"q": text})):
        assert (await gateway.post(path, body, own[4:])).status_code == 200
    for path, body in (
        ("/scrape", {"url": f"https://ok.example/?k={quote(encoded)}"}),
        ("/lens", {"url": f"https://ok.example/{AWS}"}),
        ("/exa/contents", {"urls": [f"https://ok.example/{own}"]}),
        ("/search", {"q": "q", "gl": AWS}),
        ("/search", {"q": "q", AWS: 1}),
    ):
        response = await gateway.post(path, body, own[4:])
        assert (response.status_code, gateway.last.code) == (403, "query_refused")
        assert AWS not in response.text
    everything = str([seen.body for seen in upstream.seen]) + str(gateway.audit())
    assert not any(value in everything for value in (AWS, encoded, KEY, f"({own}", "hunter2"))


async def test_each_action_and_the_gateways_own_keys(start, upstream):
    guard = "secrets = 'off'\npersonal = 'report'\npatterns = { project = 'PRJ-\\d{6}' }"
    policy = f"{DENY}\n[guard]\n{guard}"
    gateway = await start(policy=policy, server="log_queries = true")
    await gateway.search(f"{AWS} {MAIL} {KEY}")
    assert upstream.seen[0].json["q"].startswith(f"({AWS} {MAIL} [redacted])")
    assert gateway.last.query == f"{AWS} [redacted] [redacted]"
    blocked = await gateway.search("about PRJ-123456")
    assert ("(project)" in blocked.text, "123456" in blocked.text + str(gateway.last)) == (
        True,
        False,
    )
    assert len(upstream.seen) == 1


async def test_a_reporting_child_blocks_nothing_and_keeps_its_parents_guard(start, site, upstream):
    guard = "[guard]\nsecrets = 'block'\npatterns = { word = 'fox' }"
    site.write("policies/trial.toml", f"extends = 'default'\nmode = 'report'\n{guard}")
    gateway = await start(client("a", 'policy = "trial"'))
    await gateway.search(f"fox {AWS}", "a")
    assert upstream.seen[0].json["q"].startswith("(fox [redacted])")
    assert {"kind": "word", "action": "report"} in gateway.last.guard


async def test_it_covers_the_model_and_its_plans(start, upstream, new_upstream):
    model = await new_upstream()
    model.answers(plans(f"find {checksummed()}"), says("Yes [1]."))
    row = {"link": "https://ok.example/", "title": f"On {AWS}", "snippet": f"Use {AWS}"}
    upstream.answers({"organic": [row]})
    gateway = await start(answer_table(model, "read_pages = 0"))
    await gateway.post("/answer", {"q": f"why {AWS}", "context": AWS})
    assert (len(model.seen), AWS in str(model.seen)) == (2, False)
    assert upstream.seen[0].json["q"].startswith("(find [redacted])")


@pytest.mark.parametrize(
    ("guard", "fix"),
    [
        ("secrets = 'off'", "looser than"),
        ("patterns.a = '(?=x)'", "RE2"),
        ("patterns.a = 'x*'", "use +"),
    ],
)
def test_a_mistake_names_its_fix(site, guard, fix):
    site.write("policies/child.toml", f"extends = 'default'\n[guard]\n{guard}")
    with pytest.raises(ConfigError) as raised:
        site.load()
    assert fix in str(raised.value)


async def test_a_reported_value_that_an_upstream_echoes_is_in_no_cache(start, upstream):
    gateway = await start(policy=f'{DENY}\n[guard]\nsecrets = "report"', ttl=60)
    assert AWS in (await gateway.search(AWS)).text
    assert gateway.gateway.cache.bytes == 0
    await gateway.search("plain")
    assert gateway.gateway.cache.bytes > 0
