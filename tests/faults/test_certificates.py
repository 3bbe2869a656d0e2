"""Which certificates are trusted when the user has named none."""

import http.server
import shutil
import ssl
import subprocess
import sys
import threading

import pytest

from cwlock.errors import FetchError
from cwlock.index.activity import Activity
from cwlock.index.http import Http

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("openssl"), reason="needs Linux and openssl"
)


def self_signed(folder, name):
    path = folder / f"{name}.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -addext subjectAltName=IP:127.0.0.1"
    files = ["-subj", f"/CN={name}", "-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return path


class Empty(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def port(tmp_path):
    certificate = self_signed(tmp_path, "index")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with http.server.HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def status_of(url):
    client = Http(False, Activity(), {})
    try:
        with client.get(url, {}) as reply:
            return reply.status_code
    finally:
        client.close()


def test_the_systems_file_decides_and_the_hosts_name_is_checked(tmp_path, port, monkeypatch):
    """OpenSSL takes this variable for its default file. The client's own settings lack it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "index.pem"))
    assert status_of(f"https://127.0.0.1:{port}/") == 204
    with pytest.raises(FetchError, match="mismatch"):
        status_of(f"https://localhost:{port}/")

    monkeypatch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path, "other")))
    with pytest.raises(FetchError, match="certificate verify failed"):
        status_of(f"https://127.0.0.1:{port}/")
