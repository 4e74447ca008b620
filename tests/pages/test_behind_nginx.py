"""The manual's nginx settings, with TLS. Only their ports and paths are changed."""

import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from candidscan import APP_FOLDER
from candidscan.experiments.benchmark.orthanc import free_port
from candidscan.pages.http.authentication import LOGIN_COOKIE
from tests.builders import PASSWORD, dicom_bytes, sample_png
from tests.command_line import run
from tests.pages.conftest import PATIENCE_MS, WINDOW
from tests.pages.driving import click, create_admin, expect_slice, expect_text, upload
from tests.received import new_study, series_of, wait_until
from tests.server import serve

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
SELF_SIGNED = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=scans"
    " -addext subjectAltName=IP:127.0.0.1 -keyout scans.key -out scans.pem"
)
pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@contextmanager
def nginx(folder, port, app_port):
    """Gives a client that trusts its certificate. It has nowhere to write a body to."""
    manual = (APP_FOLDER / "docs/deploying.md").read_text("utf-8")
    (block,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    block = block.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8501", f":{app_port}")
    block = re.sub("/etc/ssl|/var/log/nginx", str(folder), block)
    buffers = "".join(f"{name}_temp_path {folder}/buffers;" for name in BUFFERS)
    main = f"daemon off; master_process off; pid {folder}/pid; error_log {folder}/main.log;"
    (folder / "nginx.conf").write_text(f"{main} events {{}} http {{ {buffers} {block} }}")
    subprocess.run(SELF_SIGNED.split(), cwd=folder, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=folder / "scans.pem")
    command = [NGINX, "-e", folder / "main.log", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: (folder / "pid").exists() or process.poll())
            assert process.poll() is None
            (folder / "buffers").rmdir()
            url = f"https://127.0.0.1:{port}"
            with httpx2.Client(base_url=url, verify=trust, timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("home"), free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANDIDSCAN_HOME", str(home))
        token = run("accounts", "token", "create", "pacs", "--role", "clinician").stdout.strip()
    with (
        serve(home, CANDIDSCAN_PUBLIC_URL=f"https://127.0.0.1:{port}") as server,
        nginx(tmp_path_factory.mktemp("nginx"), port, server.port) as client,
    ):
        client.headers["Authorization"] = f"Bearer {token}"
        yield server, client
        assert "Traceback" not in server.log.read_text()


def test_someone_signs_in_and_uploads_over_the_websocket(proxied, browser):
    server, client = proxied
    with browser.new_context(ignore_https_errors=True, **WINDOW) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, sockets = context.new_page(), []
        page.on("websocket", lambda opened: sockets.append(opened.url))
        page.goto(server.setup_link)
        create_admin(page)
        page.wait_for_url("**/admin*")
        context.clear_cookies()
        page.goto(str(client.base_url.join("/login")))
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        click(page, "Sign in")
        expect_text(page, "Audit log")
        page.goto(str(client.base_url))
        upload(page, {"slice.png": sample_png()})
        expect_slice(page, 0)
        assert [each["secure"] for each in context.cookies() if each["name"] == LOGIN_COOKIE] == [
            True
        ]
    assert set(sockets) == {f"wss://127.0.0.1:{client.base_url.port}/_stcore/stream"}


def test_the_api_takes_an_upload_over_nginxs_default_limit(proxied):
    _, client = proxied
    answer = client.post(
        "/api/v1/analyses", files={"files": ("a.png", sample_png() + bytes(2**21))}
    )
    assert (answer.status_code, client.get("/api/v1/analyses").json()["total"]) == (201, 1)


def test_a_redirect_stays_on_https(proxied):
    _, client = proxied
    assert client.get("/api/v1/cards/").headers["location"] == client.base_url.join("/api/v1/cards")


def test_stow_takes_a_study_in_chunks(proxied):
    server, client = proxied
    study = new_study()
    opening = b"--cut\r\nContent-Type: application/dicom\r\n\r\n"
    parts = [*(opening + dicom_bytes(each) + b"\r\n" for each in series_of(study)), b"--cut--\r\n"]
    kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=cut'}
    path = f"/api/v1/dicomweb/studies/{study['StudyInstanceUID']}"
    answer = client.post(path, content=iter(parts), headers=kind)
    assert answer.request.headers["transfer-encoding"] == "chunked"
    assert (answer.status_code, len(answer.json()["00081199"]["Value"])) == (200, 3)
    wait_until(lambda: answer.headers["X-Request-ID"] in server.log.read_text())
    assert not [value for value in study.values() if value in server.log.read_text()]


def test_nginx_logs_no_url_while_the_app_is_down(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with nginx(tmp_path, free_port(), closed.getsockname()[1]) as client:
            assert client.get("/join?token=SECRET").status_code == 502
    assert "SECRET" not in "".join(log.read_text() for log in tmp_path.glob("*.log"))
