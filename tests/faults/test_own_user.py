"""Who is served before the first key."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from runcast.process import peers
from runcast.services.auth import create_key
from tests.support.processes import installed, listening
from tests.support.service import Service, client_of, expect, refusal
from tests.support.waiting import free_port

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a program as another user")

_NGINX = """
daemon off; pid nginx.pid; {user} events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; {directives} }} }}
}}
"""


@pytest.fixture(params=["by the kernel", "by search, as on macOS"])
def keyless(request, fresh_service, monkeypatch):
    if request.param != "by the kernel":
        monkeypatch.setattr(peers, "kernel_names_owners", lambda: False)
    return fresh_service


def curl(url, *options, user=None):
    """The status."""
    command = [installed("curl"), "-qs", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *options, url]
    return int(subprocess.run(command, user=user, cwd="/", capture_output=True, check=True).stdout)


@contextmanager
def nginx(upstream, user, directives):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        configuration = _NGINX.format(user=user, port=port, upstream=upstream, directives=directives)
        (Path(folder) / "nginx.conf").write_text(configuration)
        with listening([installed("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
            yield f"http://127.0.0.1:{port}"


@as_root
def test_another_local_user_needs_a_key(keyless):
    url = f"{keyless.url}/v1/workloads"
    assert curl(url) == 200
    assert curl(url, user="nobody") == 401
    assert curl(f"{keyless.url}/healthz", user="nobody") == 200
    key = create_key(keyless.db, "colleague", "read")
    assert curl(url, "-H", f"Authorization: Bearer {key}", user="nobody") == 200


@as_root
@pytest.mark.parametrize("user", ["user root;", "user nobody nogroup;"], ids=["same user", "another user"])
@pytest.mark.parametrize(
    "directives", ["", 'proxy_http_version 1.1; proxy_set_header Connection "";'], ids=["1.0", "1.1"]
)
def test_a_caller_through_nginx_needs_a_key(keyless, user, directives):
    assert curl(f"{keyless.url}/v1/workloads") == 200
    with nginx(keyless.url, user, directives) as url, client_of(url) as client:
        assert "not through a proxy" in refusal(client.get("/v1/workloads"), 401)
        assert curl(f"{keyless.url}/v1/workloads") == 200
        key = create_key(keyless.db, "caller", "read")
        expect(client.get("/v1/workloads", headers={"Authorization": f"Bearer {key}"}))


@as_root
def test_the_own_user_is_known_over_ipv6(sqlite_url):
    service = Service(sqlite_url, "--no-worker", "--host", "::1")
    service.client.base_url = url = f"http://[::1]:{service.port}"
    with service:
        assert curl(f"{url}/v1/workloads") == 200
        assert curl(f"{url}/v1/workloads", user="nobody") == 401


@pytest.mark.parametrize("is_own", [peers.is_own_by_kernel, peers.is_own_by_search])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def test_a_connection_has_an_owner_only_while_it_is_open(is_own, host):
    """The kernel gives a closed one to root."""
    address = (host if ":" in host else f"::ffff:{host}", 0)
    with socket.create_server(address, family=socket.AF_INET6, dualstack_ipv6=True) as listener:
        with socket.create_connection((host, listener.getsockname()[1])):
            accepted, peer = listener.accept()
            ends = (peer[:2], accepted.getsockname()[:2])
            assert is_own(*ends)
        with accepted:
            assert not is_own(*ends)
