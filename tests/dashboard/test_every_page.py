"""What must hold on all pages, whatever the workload."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.support.service import expect as answer
from tests.support.service import scaling_runs

LABELS = ["<b>bold</b>", '<a href="/x">link</a>', "</script><img src=x>", "%{y} &amp; `a`, b", "wide" * 50]


def pages(service, path):
    """The paths of all of a workload's pages."""
    versions = [each["version"] for each in answer(service.client.get(f"{path}/models"))["items"]]
    tails = ["", "/plan", "/history", "/models", "/runs", "/settings", *(f"/models/{version}" for version in versions)]
    compare = ["/compare?version=1&version=2"] if len(versions) > 1 else []
    return [path.removeprefix("/v1") + tail for tail in tails + compare]


def test_markup_stays_text_and_no_page_is_wider_than_a_phone(visitor, local_service):
    runs = [
        {"id": f"{label[:20]}{n}", "config": {**run["config"], "job": label}, "runtime_s": run["runtime_s"] * (3 + at)}
        for at, label in enumerate(LABELS)
        for n, run in enumerate(scaling_runs(nodes=(1, 2, 4)))
    ]
    failed = {"config": {"vms": 1, "job": LABELS[0]}, "status": "failed", "failure_reason": LABELS[2]}
    stopped = {"config": {"vms": 1, "job": LABELS[1]}, "status": "timed_out", "runtime_s": 9000}
    path = local_service.declare({"vms": "nodes", "job": "category"}, [*runs, failed, stopped])
    local_service.train(path)
    visitor.page.set_viewport_size({"width": 360, "height": 740})
    for page in ("/", "/import", "/imports", "/machines", "/docs", *pages(local_service, path)):
        assert visitor.open(page).ok
        assert visitor.page.evaluate("document.documentElement.scrollWidth") == 360, page
        expect(visitor.page.locator("main img, main [href='/x'], main b:text-is('bold')")).to_have_count(0)

    visitor.page.set_viewport_size({"width": 1280, "height": 800})
    visitor.open(f"{path}?_over=job")
    chart = visitor.chart("Runtime against job")
    assert set(LABELS[:4]) <= set(chart.locator(".xtick").all_text_contents())
    for label in LABELS[:4]:
        visitor.fill(job=label)
        chart.evaluate("chart => Plotly.Fx.hover(chart, [{curveNumber: chart.data.length - 1, pointNumber: 0}])")
        expect(chart.locator(".hovertext")).to_contain_text(f"job={label}")
        expect(chart.locator("a")).to_have_count(0)


def timed(*configs):
    return [{"config": config, "runtime_s": 100 + 7 * at} for at, config in enumerate(configs)]


ODD_WORKLOADS = {
    "no dimension": ({}, timed({}, {}, {})),
    "one run": ({"vms": "nodes"}, timed({"vms": 2})),
    "labels alone": ({"type": "machine"}, timed({"type": "a"}, {"type": "b"}, {"type": "3.10"})),
    "negative and zero": ({"p": "parameter", "z": "parameter"}, timed(*({"p": p, "z": 0} for p in (-4, -2.5, -1, 0)))),
    "extreme numbers": ({"input": "size"}, timed(*({"input": size} for size in (1e-9, 1, 1e9, 1e18)))),
}


@pytest.mark.parametrize("shape", ODD_WORKLOADS)
def test_an_odd_workload_has_all_its_pages(local_service, shape):
    dimensions, runs = ODD_WORKLOADS[shape]
    path = local_service.declare(dimensions, runs)
    before = pages(local_service, path)
    assert [local_service.client.get(page).status_code for page in before] == [200] * 6
    local_service.train(path)
    curves = [f"{before[0]}?_over={name}&_log={log}" for name in dimensions for log in ("true", "false")]
    for page in [*pages(local_service, path), *curves, f"/?_name={path.rpartition('/')[2]}"]:
        assert local_service.client.get(page).status_code == 200, page


def test_a_version_keeps_its_pages_after_the_dimensions_change(local_service):
    path = local_service.declare({"vms": "nodes"}, scaling_runs())
    answer(local_service.client.put(f"{path}/live", json={"version": local_service.train(path, "gp")}))
    changed = {"dimensions": {"vms": "category", "ram": "memory"}, "defaults": {"ram": 8}, "auto_train": False}
    answer(local_service.client.put(path, json=changed))
    local_service.train(path, "gp")
    both = f"{path.removeprefix('/v1')}?_overlay=2"
    assert "Version 2 is not drawn" in local_service.client.get(both).text
    assert {local_service.client.get(page).status_code for page in pages(local_service, path)} == {200}


FIELDS = {
    "": ["vms", "input", "x", "_over", "_to", "_level", "_deadline", "_log", "_version", "_overlay", "_unseen"],
    "/plan": ["vms", "input", "_objective", "_deadline", "_confidence", "_budget", "_version", "_gb_hour", "_startup"],
    "/runs": ["shown", "cursor", "q", "sort"],
    "/models": ["before"],
    "/compare": ["version"],
}
TEXTS = ["", "0", "1", "2", "-1", "0.5", "1e-9", "1e18", "1e999", "nan", "9" * 30, "\0", "2h", "1..9", "input", "size"]
TEXTS += ["5GB", "vms>1", "runtime<=0", "finished>0001-01-01T00:00+09", '"', "%", "outliers", "-vms"]


@settings(max_examples=150)
@given(data=st.data())
def test_any_address_gets_a_page_or_a_refusal(local_service, kmeans, data):
    tail = data.draw(st.sampled_from(["", "/plan", *FIELDS]))
    query = data.draw(st.lists(st.tuples(st.sampled_from(FIELDS[tail]), st.sampled_from(TEXTS)), max_size=3))
    response = local_service.client.get(kmeans.removeprefix("/v1") + tail, params=query)
    assert response.status_code in (200, 404, 413, 422)
    assert ('role="alert">' in response.text) == (response.status_code != 200)
    assert "script-src 'self';" in response.headers["content-security-policy"]


def test_pages_stay_small_with_a_hundred_thousand_runs(visitor, local_service):
    noise = random.Random(0)
    runs = [
        {"config": {"vms": (vms := 1 + n % 20)}, "runtime_s": (60 + 3600 / vms) * noise.lognormvariate(0, 0.1)}
        for n in range(100_000)
    ]
    path = local_service.declare({"vms": "nodes"}, runs)
    local_service.train(path, "mlr", response="log")
    for page in pages(local_service, path):
        assert len(visitor.open(page).body()) < 200_000, page
    visitor.open(path)
    expect(visitor.page.get_by_text("the latest 1,000 runs here")).to_be_visible()
    answer(local_service.client.delete(path), 204)


def test_plotly_comes_compressed_and_is_cached(local_service):
    page = local_service.client.get("/").text
    script = local_service.client.get(page.partition('data-plotly="')[2].partition('"')[0])
    assert "plotly.js" in script.text[:100]
    assert script.num_bytes_downloaded < len(script.content) / 2
    assert "immutable" in script.headers["cache-control"]
    assert local_service.client.get("/static/site.py").status_code == 404
