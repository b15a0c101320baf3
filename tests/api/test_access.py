import re
from contextlib import closing

import httpx
import pytest

from app.api.access import _is_open_to
from app.services import keys
from app.services.memory import Snapshot
from app.store.database import Database
from tests.support.service import Service, expect, refusal
from tests.support.waiting import eventually

# POST routes that only compute.
READING_POSTS = ("/predict", "/recommend", "/suggest", "/simulate")
ADMIN_ROUTES = {("delete", "/v1/workloads/{name}"), ("delete", "/v1/machines/{name}")}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "runcast.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Host": "localhost"},
        {"X-Real-IP": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Authorization": "Bearer wrong"},
    ],
)
def test_with_no_key_created_only_a_plain_local_request_is_let_in(sqlite_service, headers):
    expect(sqlite_service.client.get("/v1/workloads", headers={"Origin": sqlite_service.url}))
    refusal(sqlite_service.client.get("/v1/workloads", headers=headers), 401)


@pytest.mark.parametrize(("peer", "is_open"), [("127.0.0.1", True), ("::1", True), ("192.0.2.7", False)])
def test_a_peer_elsewhere_is_not_let_in_by_naming_loopback(peer, is_open):
    connection = {"client": (peer, 1), "scheme": "http"}
    assert _is_open_to(connection, {b"host": b"[::1]:8000"}, Snapshot(any_key_ever=False)) == is_open


@pytest.fixture
def locked(database_url):
    with Service(database_url, "--no-worker") as service, closing(Database(database_url)) as db:
        secrets = {scope: keys.create_key(db, scope, scope) for scope in keys.SCOPES}
        yield service, db, secrets


def needed_scope(method, path):
    if (method, path) in ADMIN_ROUTES:
        return "admin"
    return "read" if method == "get" or path.endswith(READING_POSTS) else "write"


def test_every_route_needs_a_strong_enough_key_that_is_not_revoked(locked):
    service, db, secrets = locked

    def call(method, path, scope=None):
        headers = {"Authorization": f"Bearer {secrets[scope]}"} if scope else {}
        return service.client.request(method, re.sub(r"\{.*?\}", "1", path), headers=headers)

    paths = expect(call("get", "/openapi.json", "read"))["paths"]
    assert len(paths) > 10
    for path in ("/healthz", "/readyz"):
        expect(httpx.get(service.url + path, trust_env=False))
        del paths[path]
    for path, operations in {**paths, "/openapi.json": ["get"]}.items():
        for method in operations:
            refusal(call(method, path), 401)
            for scope in keys.SCOPES:
                too_weak = keys.SCOPES.index(scope) < keys.SCOPES.index(needed_scope(method, path))
                status = call(method, path, scope).status_code
                assert (status == 403) == too_weak, (method, path, scope)
                assert status not in (401, 500)

    for key in keys.list_keys(db):
        keys.revoke_key(db, key.id)
    eventually(lambda: call("get", "/v1/workloads", "admin").status_code == 401)
    refusal(call("get", "/v1/workloads"), 401)
    assert not any(secret in service.log for secret in secrets.values())
