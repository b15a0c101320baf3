from playwright.sync_api import expect

from runcast.notation.csv_writing import to_csv
from runcast.notation.durations import format_duration
from tests.support.steady import steady_jobs

MARKUP = "<img src=x>&name=b"


def test_from_a_history_to_a_limit(newcomer):
    jobs = [*steady_jobs("ann"), *steady_jobs("bob", MARKUP, count=3, status="timed_out")]
    newcomer.allow(422)
    newcomer.open("/")
    newcomer.follow("Sites")
    newcomer.fill(site="hpc")
    newcomer.choose({"jobs.csv": "name,runtime\na,5\n"})
    newcomer.press("Import jobs")
    expect(newcomer.alert).to_contain_text("has no unit")
    newcomer.choose({"jobs.csv": to_csv([jobs[0], *(job.values() for job in jobs)])})
    newcomer.press("Import jobs")
    expect(newcomer.page.locator("#outcome")).to_contain_text("63 new jobs")
    expect(newcomer.page.locator("#sites")).to_contain_text("63")

    newcomer.follow("hpc")
    rows = newcomer.page.get_by_role("region", name="Usage").locator("tbody tr")
    expect(rows).to_contain_text(["ann", "3 timed out"])
    newcomer.follow("By name")
    newcomer.follow(MARKUP)
    expect(newcomer.field("name")).to_have_value(MARKUP)

    newcomer.fill(user="ann", name="align", time="4h", memory="16G")
    answer = newcomer.api("/v1/sites/hpc/estimate?user=ann&name=align&requested_s=14400&requested_memory_gb=16")
    expect(newcomer.tile("Typical runtime")).to_have_text(format_duration(answer["runtime_s"]))
    expect(newcomer.page.locator("#results")).to_contain_text("jobs of this user with this name")
    newcomer.fill(time="90")
    expect(newcomer.alert).to_contain_text("has no unit")
    expect(newcomer.page.locator(".tile")).to_have_count(0)
    newcomer.follow("Usage")
