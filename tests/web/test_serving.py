"""`loadplan serve` as a process."""

import re
import shutil
import ssl
import subprocess

import psutil
import pytest
from conftest import need
from support.server import PASSWORD
from support.workbench import until

from loadplan import Project
from loadplan.remote.client import Client


def test_the_first_start_is_private_and_prints_a_link_that_signs_the_owner_in(serve):
    from playwright.sync_api import expect, sync_playwright

    need("Chromium", chromium := shutil.which("chromium"))
    server = serve(users=False)
    listening = [
        each.laddr.ip for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
    link = until(lambda: re.search(r"http\S+(?=\n)", server.printed()))[0]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page()
        page.goto(link)
        expect(page.get_by_text("(admin)")).to_be_visible(timeout=60_000)
        assert page.url == f"{server.url}/"
        (other := browser.new_page()).goto(link)
        expect(other.get_by_role("alert")).to_contain_text("has been used", timeout=60_000)
        server.bench.project.add_user("ada", password=PASSWORD)
        other.get_by_label("User").fill("ada")
        other.get_by_label("Password").fill(PASSWORD)
        other.keyboard.press("Enter")
        expect(other.get_by_text("ada (viewer)")).to_be_visible(timeout=60_000)
    assert server.stop() == 0
    assert [secret for secret in (link.partition("#")[2], PASSWORD) if secret in str(server.log())] == []
    assert {"method": "POST", "route": "/api/session", "status": 401}.items() <= next(
        entry for entry in server.log() if entry.get("status") == 401
    ).items()
    server.start()
    assert server.http().get("/api/health").status_code == 200
    assert server.printed() == ""


def test_no_link_goes_to_the_journal(serve):
    server = serve(users=False, env={"JOURNAL_STREAM": "8:1"})
    until(lambda: "loadplan users link" in str(server.log()))
    assert server.printed() == ""
    assert server.bench.cli("users", "link", "--url", server.url).stdout.startswith(f"{server.url}/sign-in#lpl_")


def test_what_keeps_it_from_starting_is_named(server, bench, tmp_path):
    assert "Another program has that port" in bench.cli("serve", "--port", server.port, code=2).stderr
    assert "no deployed version" in bench.cli("serve", "--port", 0, cwd=tmp_path, code=2).stderr
    for options, words in (
        (["--url", "loads"], "--url is the address"),
        (["--proxy", "*"], "--proxy takes an address"),
        (["--tls-key", "loadplan.yaml"], "Give both"),
        (["--tls-cert", "loadplan.yaml"], "must be PEM files"),
    ):
        assert words in bench.cli("serve", "--port", 0, *options, code=2).stderr


def test_it_speaks_tls(serve, bench):
    need("OpenSSL", shutil.which("openssl"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=t"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(request.split(), cwd=bench.folder, check=True, capture_output=True)
    server, certificate = serve("--tls-cert", "cert.pem", "--tls-key", "key.pem"), str(bench.folder / "cert.pem")
    link = bench.project.sign_in_link(url=server.url).partition("#")[2]
    answer = server.http(verify=ssl.create_default_context(cafile=certificate)).post(
        "/api/session", json={"link": link}
    )
    assert ("Secure" in answer.headers["set-cookie"], "strict-transport-security" in answer.headers) == (True, True)
    assert "CERTIFICATE_VERIFY_FAILED" in bench.cli("runs", env=server.env(), code=1).stderr
    assert bench.json("runs", env=server.env() | {"SSL_CERT_FILE": certificate}) == []


@pytest.mark.parametrize(("options", "address"), [([], "127.0.0.1"), (["--proxy", "127.0.0.1"], "192.0.2.7")])
def test_only_a_named_proxy_is_believed(serve, options, address):
    server = serve("--url", "https://Loads.invalid:443/etl/", *options)
    link = server.bench.project.sign_in_link(url="").partition("#")[2]
    headers = {"X-Forwarded-For": "192.0.2.7", "Origin": "https://loads.invalid"}
    assert (
        "Path=/etl;" in server.http().post("/api/session", json={"link": link}, headers=headers).headers["set-cookie"]
    )
    assert [entry["address"] for entry in server.log() if "address" in entry] == [address]


def test_it_serves_a_deployed_version_with_no_checkout(serve, bench, tmp_path, monkeypatch):
    monkeypatch.setenv("LOADPLAN_REPOSITORY", str(tmp_path / "shared.db"))
    bench.configure("name: shop")
    bench.plan("steps: [{name: one, shell: 'true'}]")
    bench.project.deploy()
    (empty := tmp_path / "empty").mkdir()
    server = serve(cwd=empty)
    client = server.client()
    bench.write("../other/loadplan.yaml", "name: other")
    bench.write("../other/plans/q.yaml", "steps: [{name: a, serial: []}]")
    Project(tmp_path / "other").deploy()
    assert (client.run("p").version, client.show("p").steps[1].name) == (1, "one")
    bench.plan("steps: [{name: two, shell: 'true'}]")
    bench.project.export(tmp_path / "two.zip")
    assert client.import_bundle(tmp_path / "two.zip").version == 2
    assert [client.show("p", version=version).steps[1].name for version in (None, 1)] == ["two", "one"]
    assert client.export(tmp_path / "back.zip").digest == client.versions()[1].digest
    assert "name: one" in (tmp_path / client.unpack(1, tmp_path / "old").path / "plans/p.yaml").read_text()
    assert repr(Client(f"127.0.0.1:{server.port}/api/", "t")) == f"Client('{server.url}')"


def test_a_link_leads_to_the_server_wherever_it_listens(bench, serve):
    assert "no server has run" in bench.cli("users", "link", code=2).stderr
    server = serve()
    until(lambda: bench.start("users", "link").communicate()[0].startswith(f"{server.url}/sign-in#"))
