import csv

import pytest

from tests.support.service import expect, refusal, scaling_runs

FORMULA = "=cmd()"


@pytest.fixture(scope="module")
def get(local_service):
    runs = [
        run | {"config": run["config"] | {"engine": engine}}
        for engine, work_s in (("a", 3600), (FORMULA, 7200))
        for run in scaling_runs(work_s=work_s)
    ]
    path = local_service.declare({"vms": "nodes", "engine": "category"}, runs, defaults={"engine": "a"})
    local_service.train(path, "mlr")
    return lambda route: local_service.client.get(f"{path}/{route}")


def test_a_curve_spans_what_was_measured_and_equals_the_predictions(get):
    rows = expect(get("curve?_over=vms&_level=0.8&_deadline_s=700"))
    assert [row["vms"] for row in rows] == list(range(1, 17))
    row, single = rows[4], expect(get("predict?vms=5&_level=0.8&_deadline_s=700"))
    for field in ("runtime_s", "time_limit_s", "deadline_probability"):
        assert row[field] == pytest.approx(single[field])
    for name in ("confidence", "prediction"):
        assert {end: row[f"{name}_{end}"] for end in ("low_s", "high_s")} == pytest.approx(single[f"{name}_interval"])
    assert (row["cost"], row["cost_unit"]) == (pytest.approx(row["runtime_s"] / 3600 * 5), "core_hours")


def test_several_series_come_one_after_the_other(get):
    rows = expect(get(f"curve?_over=vms&vms=8..32:12&engine=a,{FORMULA}"))
    assert [(row["engine"], row["vms"]) for row in rows] == [(e, vms) for e in ("a", FORMULA) for vms in (8, 20, 32)]
    assert [row["extrapolated"] for row in rows[:3]] == ["", "vms", "vms"]


def test_a_label_stays_text_in_a_spreadsheet(get):
    response = get("curve?_over=engine&vms=4&_format=csv")
    assert response.headers["content-type"].startswith("text/csv")
    assert [row["engine"] for row in csv.DictReader(response.text.splitlines())] == [f"'{FORMULA}", "a"]


def test_a_long_curve_is_whole(get):
    assert len(get("curve?_over=vms&vms=1..3000&_format=csv").text.splitlines()) == 3001


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("vms=4", 422, "_over"),
        ("_over=disks", 422, "disks"),
        ("_over=vms&_format=xml", 422, "_format"),
        ("_over=vms&_levle=0.9", 422, "_levle"),
        ("_over=vms&vms=1..inf", 422, "vms"),
        ("_over=vms&vms=1..20001", 413, "20,000"),
    ],
)
def test_a_bad_query_names_its_fault(get, query, status, cause):
    assert cause in refusal(get(f"curve?{query}"), status)
