import csv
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


def test_csv_holds_only_the_table(runcast, trained):
    result = runcast(f"recommend {trained} input=400 engine=3.1 vms=40,4 --objective runtime --csv")
    assert [row["vms"] for row in csv.DictReader(result.out.splitlines())] == ["40", "4"]
    assert "The best option is extrapolated" in result.err


def test_weights_budget_and_size_reach_the_service(runcast, trained):
    line = f"recommend {trained} engine=3.1 --json"
    assert configs(runcast(f"{line} input=400 --objective resources --weight vms=1 --deadline 2h"))[0]["vms"] == 4
    largest = configs(runcast(f"{line} vms=2 input=100..400:50 --objective size --deadline 1d --budget 4.5"))[0]
    assert largest["input"] == 250


def test_the_nearest_and_the_frontier_are_shown(runcast, trained):
    line = f"recommend {trained} input=400 engine=3.1 vms=1..8"
    assert runcast(f"{line} --deadline 1s").out.splitlines()[1].split()[0] == "8"
    assert "The cost-runtime frontier" in runcast(f"{line} --frontier").out
