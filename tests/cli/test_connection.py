import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def closed_port_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def other_server():
    """Answers with a web page, and keeps the headers that it was sent."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen = self.headers
            self.send_error(502)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_stopped_service_is_named_with_the_remedy(offline, closed_port_url):
    message = offline("workloads --url", closed_port_url).failure()
    assert closed_port_url in message
    assert "runcast serve" in message


def test_another_program_on_the_port_is_told_apart(offline, other_server):
    assert "502 Bad Gateway, but not as Runcast does" in offline("workloads --url", other_server.url).failure()


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://127.0.0.1:port", "http://127.0.0.1:99999", ""])
def test_a_malformed_address_is_refused(offline, url):
    assert "not the address of a service" in offline("workloads --url", url).failure()


def test_the_key_comes_from_the_environment_unless_given(offline, other_server, monkeypatch):
    monkeypatch.setenv("RUNCAST_API_KEY", "from-environment\n")
    offline("workloads --url", other_server.url)
    assert other_server.seen["Authorization"] == "Bearer from-environment"
    offline("workloads --key given --url", other_server.url)
    assert other_server.seen["Authorization"] == "Bearer given"


def test_a_mangled_key_is_not_repeated(offline, other_server):
    assert "secret" not in offline("workloads --url", other_server.url, "--key", "secret\nkey").failure()


def test_loopback_is_not_sent_to_a_proxy(runcast, closed_port_url, monkeypatch):
    monkeypatch.setenv("http_proxy", closed_port_url)
    monkeypatch.setenv("no_proxy", "")
    assert runcast("workloads").status == 0


@pytest.mark.parametrize("name", ["..", "a/b", "a?b", "a#b", "a b", "", "\x1b[2J", "\udcff"])
def test_a_name_cannot_change_the_route(runcast, name):
    assert "\x1b" not in runcast("models", name).failure()
