import json

from playwright.sync_api import expect


def test_the_reference_lists_every_route_and_no_page_and_tries_one(visitor, kmeans, api):
    visitor.open("/docs")
    paths = api("/openapi.json")["paths"]
    listed = [" ".join(text.split()[:2]) for text in visitor.page.locator("summary").all_text_contents()]
    assert sorted(listed) == sorted(f"{method.upper()} {path}" for path in paths for method in paths[path])
    assert {path for path in paths if not path.startswith("/v1/")} <= {"/healthz", "/readyz", "/metrics"}

    operation = visitor.page.locator("#predict_one")
    operation.locator("summary").click()
    expect(operation.locator("dd code", has_text="vms=4&cpus=2")).to_be_visible()
    expect(operation.get_by_text("prediction_interval.high_s")).to_be_visible()
    operation.get_by_label("name").fill(kmeans.rpartition("/")[2])
    operation.get_by_label("dimensions").fill("vms=4&cpus=2&ram=8&input=5e8")
    operation.get_by_label("_level").fill("0.8")
    operation.get_by_role("button").click()
    expect(operation.get_by_role("status")).to_contain_text("200 OK")
    shown = json.loads(operation.get_by_role("status").text_content().partition("\n\n")[2])
    assert shown == api(f"{kmeans}/predict?vms=4&cpus=2&ram=8&input=5e8&_level=0.8")
