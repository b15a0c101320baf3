import re

from playwright.sync_api import expect

from tests.support.service import EXAMPLES
from tests.support.service import expect as answer


def choose(visitor, name, text):
    visitor.page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def test_from_an_empty_service_to_a_curve(visit, fresh_service):
    visitor = visit(fresh_service)
    visitor.open("/")
    expect(visitor.page.get_by_role("heading", name="Add your first runs")).to_be_visible()
    assert visitor.fits_a_phone()

    visitor.page.locator("[type=file]").set_input_files(EXAMPLES / "wordcount.csv")
    outcome = visitor.page.locator("#outcome")
    expect(outcome).to_contain_text("Preview: 400 new runs")
    expect(outcome).to_contain_text("vms: nodes")
    expect(outcome).to_contain_text("28 min 47 s")
    assert answer(fresh_service.client.get("/v1/workloads"))["items"] == []

    visitor.button("Import 400 runs").click()
    visitor.follow("Open wordcount")
    expect(visitor.chart("Runtime against vms")).to_be_visible()
    visitor.follow("Workloads")
    live = answer(fresh_service.client.get("/v1/workloads/wordcount"))["live"]
    error = answer(fresh_service.client.get(f"/v1/workloads/wordcount/models/{live['version']}"))["scores"]["error"]
    row = visitor.page.get_by_role("row", name="wordcount")
    expect(row.get_by_role("cell")).to_contain_text(["400", f"v{live['version']} · {live['kind']}", f"{error:.1%}"])


def test_a_refused_file_is_read_again_with_the_option_that_the_refusal_names(visitor, local_service, api):
    visitor.allow(422)
    path = local_service.declare({"vms": "nodes"})
    visitor.open(f"{path}/runs")
    visitor.follow("Import runs")
    choose(visitor, "other-name.csv", "vms,runtime\n1,90\n2,45\n")
    expect(visitor.page.get_by_role("alert")).to_contain_text("unit")
    visitor.fill(unit="min")
    visitor.button("Import 2 runs").click()
    expect(visitor.page.locator("#outcome")).to_contain_text("Stored 2 new runs")
    assert [run["runtime_s"] for run in api(f"{path}/runs")["items"]] == [5400, 2700]


def test_a_file_of_several_jobs_becomes_several_workloads(visitor, local_service, api):
    visitor.allow(422)
    jobs = [
        "1|upload-a|COMPLETED|00:01:30|1|4",
        "2|upload-b|COMPLETED|00:00:45|2|8",
        "3|upload-b|COMPLETED|00:00:25|4|16",
    ]
    visitor.open("/import")
    choose(visitor, "sacct.txt", "\n".join(["JobID|JobName|State|Elapsed|NNodes|NCPUS", *jobs]))
    visitor.button(re.compile("Make one workload for each")).click()
    visitor.button("Import 3 runs").click()
    expect(visitor.page.locator("#outcome")).to_contain_text("Stored 3 new runs")
    for name, runs in (("upload-a", 1), ("upload-b", 2)):
        assert api(f"/v1/workloads/{name}")["runs"] == runs
        answer(local_service.client.delete(f"/v1/workloads/{name}"), 204)
