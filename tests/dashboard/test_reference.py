import json

from playwright.sync_api import expect


def test_the_reference_lists_every_route_and_no_page_and_tries_one(visitor, kmeans, api):
    visitor.open("/docs")
    paths = api("/openapi.json")["paths"]
    operations = visitor.page.locator(".opblock-summary-control")
    expect(operations).to_have_count(sum(map(len, paths.values())))
    listed = [" ".join(text.split()[:2]) for text in operations.all_inner_texts()]
    assert sorted(listed) == sorted(f"{method.upper()} {path}" for path in paths for method in paths[path])
    assert {path for path in paths if not path.startswith("/v1/")} <= {"/healthz", "/readyz", "/metrics"}

    operation = visitor.page.locator("#operations-predictions-predict_one")
    operation.locator(".opblock-summary-control").click()
    expect(operation.locator("code", has_text="vms=4&cpus=2")).to_be_visible()
    expect(operation.get_by_text("prediction_interval")).to_be_visible()
    operation.get_by_placeholder("name").fill(kmeans.rpartition("/")[2])
    operation.locator("textarea").fill(json.dumps({"vms": "4", "cpus": "2", "ram": "8", "input": "5e8"}))
    operation.get_by_placeholder("_level").fill("0.8")
    operation.get_by_role("button", name="Execute").click()
    answer = operation.locator(".live-responses-table .response")
    expect(answer.locator(".response-col_status")).to_have_text("200")
    shown = json.loads(answer.locator("pre").first.inner_text())
    assert shown == api(f"{kmeans}/predict?vms=4&cpus=2&ram=8&input=5e8&_level=0.8")
