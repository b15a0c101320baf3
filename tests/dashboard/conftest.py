import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.visitor import PHONE, Visitor
from tests.support.local import LocalService
from tests.support.service import expect as answer

PATIENCE_MS = 60_000
WIDE = {"width": 1280, "height": 800}


@pytest.fixture(scope="package")
def window():
    """One for all tests, so that Plotly is fetched and compiled once."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline, "--disable-gpu"])
        context = browser.new_context(viewport=WIDE, reduced_motion="reduce")
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture
def visit(window):
    """Opens a tab on a service. The test fails if that logs an error or calls another host."""
    visitors = []

    def open_tab(service):
        visitors.append(Visitor(window.new_page(), service))
        return visitors[-1]

    yield open_tab
    window.clear_cookies()
    for each in visitors:
        each.page.close()
    assert [fault for each in visitors for fault in each.faults] == []


@pytest.fixture
def visitor(visit, local_service):
    return visit(local_service)


@pytest.fixture(params=["wide-sqlite", "narrow-postgres"])
def newcomer(request, visit):
    """On an empty service: once on a wide screen with SQLite, and once on a phone with PostgreSQL."""
    screen, database = request.param.split("-")
    with LocalService(request.getfixturevalue(f"{database}_url")) as service:
        visitor = visit(service)
        visitor.page.set_viewport_size(WIDE if screen == "wide" else PHONE)
        yield visitor
        assert visitor.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        # A page that polls would outlive its service.
        visitor.page.goto("about:blank")


@pytest.fixture(scope="package")
def kmeans(local_service):
    """The API path of a workload whose version 1 is `gp`, and live, and whose version 2 is `mlr` as published."""
    path = local_service.load_example("kmeans")
    local_service.train(path, "gp")
    local_service.train(path, "mlr", published=True)
    return path


@pytest.fixture
def api(local_service):
    """What the API answers, to hold the pages against."""

    def call(path, body=None):
        client = local_service.client
        return answer(client.get(path) if body is None else client.post(path, json=body))

    return call
