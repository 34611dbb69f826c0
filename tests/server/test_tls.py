import asyncio
import ssl
from pathlib import Path

import httpx
import pytest

from gateway.cli import main
from gateway.core.endpoints import HOSTS
from gateway.core.errors import ConfigError
from gateway.server.certificates import issue, new_authority
from tests.support.gateway import upstream_table

OK, BAD = "https://ok.example/a", "https://bad.example/a"
TLS = 'tls_listen = "127.0.0.1:0"\ntls_cert_file = "tls/cert.pem"\ntls_key_file = "tls/key.pem"'


def trusting(ca):
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


async def post_as(host, gateway, ca, path, body):
    options = {"headers": {"host": host}, "extensions": {"sni_hostname": host}}
    async with httpx.AsyncClient(verify=trusting(ca)) as agent:
        return await agent.post(gateway.listeners["tls_listen"].url + path, json=body, **options)


@pytest.fixture
def tls(site):
    assert main(["cert", str(site.folder / "tls")]) == 0
    return site.folder / "tls"


def test_cert_writes_four_files_and_overwrites_none(capsys, tmp_path):
    assert main(["cert", str(tmp_path)]) == 0
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert sorted(written) == ["bundle.pem", "ca.pem", "cert.pem", "key.pem"]
    assert (tmp_path / "key.pem").stat().st_mode & 0o777 == 0o600
    assert written["ca.pem"] in written["bundle.pem"]
    assert len(trusting(tmp_path / "bundle.pem").get_ca_certs()) > 50
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA"))

    (tmp_path / "ca.pem").unlink()
    assert main(["cert", str(tmp_path)]) == 1
    assert {p.name: p.read_text() for p in tmp_path.iterdir()}.items() < written.items()


async def test_the_gateway_answers_as_both_of_serpers_hosts(tls, start, upstream):
    gateway, (search, scrape) = await start(server=TLS), HOSTS["serper"]
    upstream.returns(BAD, OK)
    reply = (await post_as(search, gateway, tls / "ca.pem", "/search", {"q": "q"})).json()
    assert [row["link"] for row in reply["organic"]] == [OK]
    for url, status in ((OK, 200), (BAD, 403)):
        response = await post_as(scrape, gateway, tls / "bundle.pem", "/", {"url": url})
        assert response.status_code == status


async def test_a_renewed_certificate_needs_no_restart_and_half_of_one_is_refused(tls, site, start):
    gateway, new = await start(server=TLS), site.folder / "new"
    main(["cert", str(new)])

    async def status(ca):
        return (await post_as(HOSTS["serper"][0], gateway, ca, "/search", {"q": "q"})).status_code

    await gateway.edit("tls/cert.pem", (new / "cert.pem").read_text())
    assert "server.tls_cert_file" in gateway.faults
    assert await status(tls / "ca.pem") == 200
    await gateway.edit("tls/key.pem", (new / "key.pem").read_text())
    assert await status(new / "ca.pem") == 200
    with pytest.raises(httpx.ConnectError):
        await status(tls / "ca.pem")


def test_a_public_tls_listener_needs_clients_and_its_files(site):
    site.configure(server='tls_listen = "0.0.0.0:443"')
    with pytest.raises(ConfigError) as error:
        site.load()
    keys = [fault.key for fault in error.value.faults]
    assert keys == ["server.tls_listen", "server.tls_cert_file", "server.tls_key_file"]


def serving(folder, identity):
    Path(folder, "server.pem").write_bytes(identity.certificate_pem + identity.key_pem)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(Path(folder, "server.pem"))
    return context


@pytest.mark.parametrize("host", ["bank.example", "notserper.dev", "google.serper.dev"])
async def test_the_ca_can_vouch_for_no_other_domain(tmp_path, new_upstream, host):
    authority = new_authority(HOSTS["serper"])
    (tmp_path / "ca.pem").write_bytes(authority.certificate_pem)
    server = await new_upstream(ssl=serving(tmp_path, issue(authority, [host])))
    connecting = asyncio.open_connection(
        "127.0.0.1", server.port, ssl=trusting(tmp_path / "ca.pem"), server_hostname=host
    )
    if host in HOSTS["serper"]:
        _, writer = await connecting
        writer.close()
        await writer.wait_closed()
    else:
        with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree"):
            await connecting


@pytest.mark.parametrize("trusted", [True, False])
async def test_an_upstream_with_a_private_ca_is_trusted_only_through_ssl_cert_file(
    site, spawn, new_upstream, trusted
):
    authority = new_authority(["localhost"])
    site.write("ca.pem", authority.certificate_pem)
    server = await new_upstream(ssl=serving(site.folder, issue(authority, ["localhost"])))
    site.configure(upstreams=upstream_table("main", f"https://localhost:{server.port}"))
    gateway = await spawn(env={"SSL_CERT_FILE": str(site.folder / "ca.pem")} if trusted else {})
    response = await gateway.search()
    assert (response.status_code, len(server.seen)) == ((200, 1) if trusted else (502, 0))
    assert trusted or "certificate" in response.text
