import pytest

from app.durations import format_duration, format_interval

CONFIG = "vms=2 input=200 engine=3.1"


def test_json_is_the_answer_of_the_service(runcast, sqlite_service, trained):
    query = "vms=2&input=200&engine=3.1&_level=0.8&_deadline_s=6000"
    expected = sqlite_service.client.get(f"/v1/workloads/{trained}/predict?{query}").json()
    assert runcast(f"predict {trained} {CONFIG} --level 0.8 --deadline 1h40m --json").json() == expected
    assert expected["runtime_s"] == pytest.approx(6000, rel=0.05)


def test_the_table_gives_the_same_figures(runcast, trained):
    answer = runcast(f"predict {trained} {CONFIG} --json").json()
    rows = runcast(f"predict {trained} {CONFIG} --deadline 3h").out.splitlines()
    assert [[cell.strip() for cell in row.strip().split("  ", 1)] for row in rows] == [
        ["Typical runtime", format_duration(answer["runtime_s"])],
        ["95% confidence interval", format_interval(answer["confidence_interval"])],
        ["95% of runs take", format_interval(answer["prediction_interval"])],
        ["95% of runs end within", format_duration(answer["time_limit_s"])],
        ["Chance to meet the deadline", ">99%"],
        ["Model", "version 1 (mlr)"],
    ]


def test_extrapolation_is_said_plainly(runcast, trained):
    out = runcast(f"predict {trained} vms=64 input=200 engine=3.1").out
    assert "This prediction is extrapolated: outside what was measured in vms" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("vms=2 engine=3.1", "input"),
        ("vms=nan input=200 engine=3.1", "vms"),
        (f"{CONFIG} disks=2", "disks"),
        (f"{CONFIG} vms=4", "'vms' is given twice"),
        ("vms 2", "NAME=VALUE"),
        (f"{CONFIG} --deadline soon", "'soon' is not a duration"),
        (f"{CONFIG} --version 99", "99"),
    ],
)
def test_a_bad_request_names_its_cause(runcast, trained, arguments, cause):
    assert cause in runcast(f"predict {trained} {arguments}").failure()
