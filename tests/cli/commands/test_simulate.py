import io
import json

import pytest

from tests.simulation.jobs import job, stage

WAVES = job(stage(tasks=16, mean_s=60), slots=4)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "job.json").write_text(json.dumps(WAVES))
    return path


def runtimes(result):
    return {each["slots"]: each["runtime_s"] for each in result.json()["results"]}


def test_a_file_is_simulated_around_its_own_size(runcast, file):
    lines = [" ".join(line.split()) for line in runcast("simulate", file).out.splitlines()]
    assert lines[:2] == ["slots mean runtime 95% confidence interval", "1 16 min 16 min to 16 min"]
    assert [line.split()[0] for line in lines[1:]] == ["1", "2", "4", "8", "16"]


def test_a_workloads_profile_and_standard_input_serve_too(runcast, new_workload, file, monkeypatch):
    name = new_workload({"cores": "cores"})
    shown = runcast(f"profile {name} cores=4 --json --file", file).out
    assert runtimes(runcast(f"simulate {name} --slots 4..12:4 --json")) == {4: 240, 8: 120, 12: 120}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(shown.encode())))
    assert runtimes(runcast("simulate - --slots 4,8 --users 2 --think-time 0 --json")) == {4: 480, 8: 240}


@pytest.mark.parametrize("slots", ["many", "1..9:0", "9..1", "1..1e4", "1.5", "nan", f"1..{10**30}"])
def test_sizes_that_cannot_be_read_are_refused(offline, file, slots):
    assert "--slots" in offline("simulate --slots", slots, file).failure()


@pytest.mark.parametrize(
    ("content", "said"), [("a,b\n", "not a profile in JSON"), ("[]", "not a profile"), ("{}", "profile.slots")]
)
def test_a_file_that_is_no_profile_is_refused(runcast, file, content, said):
    file.write_text(content)
    assert said in runcast("simulate", file).failure()
