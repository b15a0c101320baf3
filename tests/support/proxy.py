"""nginx in front of a service, ending TLS as it would in production."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.waiting import eventually, free_port

_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    location / {{
      proxy_pass {upstream};
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr;
      client_max_body_size {largest_body};
    }}
  }}
}}
"""


@contextmanager
def https_proxy(upstream, folder, largest_body="4g"):
    """Yields its URL. The certificate is self-signed."""
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or pytest.skip("nginx is not installed")
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    port = free_port()
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(port=port, upstream=upstream, largest_body=largest_body))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: process.poll() is not None or listens())
            assert process.poll() is None
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
