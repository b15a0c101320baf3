from playwright.sync_api import expect

from tests.formats.spark_logs import Log


def test_the_page_shows_the_apis_analysis_and_the_stages(visitor, local_service, api):
    path, log = "/v1/workloads/traced", Log(executors=16, cores=4).wait(57).run([600] * 8, [10] * 99 + [200])
    local_service.client.post(f"{path}/imports", content=log.end()).raise_for_status()
    local_service.train(path)
    answer = api(f"{path}/analysis")
    visitor.open(f"{path}/analysis")
    expect(visitor.page.locator("#verdict")).to_contain_text(answer["verdict"])
    for finding in answer["findings"]:
        expect(visitor.page.locator("#findings")).to_contain_text(finding["detail"])
    bars = visitor.traces("Stages over time")
    assert (bars["Stage"]["x"], bars["Skewed"]["x"]) == ([600], [210])

    visitor.fill(_deadline="1min")
    expect(visitor.page.locator("#verdict")).to_contain_text("No size is sure enough")


def test_a_workload_without_traces_is_told_how_to_get_them(visitor, kmeans):
    visitor.open(f"{kmeans}/analysis")
    expect(visitor.page.get_by_role("alert")).to_contain_text("Import a Spark or Hadoop log")
