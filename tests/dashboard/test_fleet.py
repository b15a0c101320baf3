import re
import shutil

from playwright.sync_api import expect

from runcast.cli.demo.made_up import JOBS, NIGHTS
from tests.support.fleets import write_logs
from tests.support.service import expect as answer


def test_from_an_empty_service_and_a_zip_of_logs_to_the_largest_saving(newcomer, tmp_path):
    page = newcomer.page
    newcomer.open("/")
    logs = write_logs(tmp_path / "logs", JOBS[:4], NIGHTS)
    page.locator("[type=file]").set_input_files(shutil.make_archive(logs, "zip", logs))
    newcomer.button(f"Import {4 * NIGHTS} runs").click()
    newcomer.follow("Open the workloads")

    # Without a reload, while the models are trained.
    expect(page.locator("[data-copies]")).to_have_count(3)
    expect(page.locator("[data-poll]")).to_have_count(0)
    first, totals = page.locator(".job").first, newcomer.api("/v1/fleet")["totals"]
    expect(first).to_contain_text("orders_etl")
    expect(first).to_contain_text("No stage has more than 8 tasks, on 64 slots.")
    expect(newcomer.tile("Can be saved")).to_have_text(f"{totals['monthly_saving']:,.0f} core-hours")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    first.get_by_role("button", name="Copy").click()
    expect(first.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "--conf spark.executor.instances=2"

    newcomer.fill(_core_hour=0.5)
    expect(page.locator("#prices")).to_contain_text("0.5 a core-hour")
    expect(newcomer.tile("Can be saved")).to_have_text(f"{totals['monthly_saving'] / 2:,.0f}")
    newcomer.allow(422)
    newcomer.fill(_slack="soon")
    expect(newcomer.alert).to_contain_text(re.compile("slack", re.IGNORECASE))
    newcomer.fill(_slack="", _name="CLICK")
    expect(page.locator(".job")).to_have_count(1)
    newcomer.follow(re.compile("as long since"))
    assert len(newcomer.traces("Runs over time")["Run"]["x"]) == NIGHTS
    expect(page.locator(".shift tbody tr")).to_contain_text(["stage 1"])


def test_a_tag_stays_text_and_leads_to_its_workloads(visitor, local_service):
    tag, path = "<b>a&b</b>", local_service.declare()
    answer(local_service.client.patch(path, json={"tags": [tag]}))
    visitor.open(f"/?_name={path.rpartition('/')[2]}")
    visitor.follow(tag)
    expect(visitor.field("_tag")).to_have_value(tag)
    expect(visitor.page.locator(".job")).to_contain_text(["Shifts not assessed"])
