import json

import pytest


def configs(result):
    return [option["config"] for option in result.json()["options"]]


def test_a_range_takes_a_step_and_a_label_is_not_read_as_a_number(runcast, trained):
    found = configs(runcast(f"recommend {trained} input=100,200 engine=3.10 vms=2..8:3 --limit 20 --json"))
    expected = {(vms, size, "3.10") for vms in (2, 5, 8) for size in (100, 200)}
    assert {(config["vms"], config["input"], config["engine"]) for config in found} == expected


def test_closest_finds_the_cluster_that_takes_as_long_as_the_deadline(runcast, trained):
    result = runcast(f"recommend {trained} input=400 engine=3.1 vms=1..8 --objective closest --deadline 80min --json")
    assert configs(result)[0]["vms"] == 5


def test_prices_reach_the_service(runcast, trained):
    (option,) = runcast(f"recommend {trained} input=120 engine=3.1 vms=2 --price node_hour=3 --json").json()["options"]
    assert option["cost"] == pytest.approx(6, rel=0.05)


def test_the_table_says_when_the_best_option_is_extrapolated(runcast, trained):
    inside = runcast(f"recommend {trained} input=200 engine=3.1 vms=4 --deadline 2h").out
    assert inside.splitlines()[1].split()[:3] == ["4", "200", "3.1"]
    assert "extrapolated" not in inside
    outside = runcast(f"recommend {trained} input=400 engine=3.1 vms=4,40 --deadline 20min").out
    assert "The best option is extrapolated: outside what was measured in vms" in outside


def test_nothing_qualifying_has_a_status_of_its_own(runcast, trained):
    line = f"recommend {trained} input=400 engine=3.1 vms=1..8 --deadline 1s"
    table, document = runcast(line), runcast(f"{line} --json")
    assert (table.status, document.status) == (3, 3)
    assert "No configuration qualifies" in table.err
    assert json.loads(document.out)["feasible"] is False


@pytest.mark.parametrize("choices", ["vms=many", "vms=1..", "vms=1...8", "vms=1,,2", "vms=8..1", "vms=nan", "vmss=1"])
def test_bad_choices_name_the_dimension(runcast, trained, choices):
    assert "vms" in runcast(f"recommend {trained} input=400 engine=3.1 {choices}").failure()
