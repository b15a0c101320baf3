import json

from tests.simulation.jobs import job, stage

PROFILE = job(stage("map", 3, durations_s=[10, 20, 90]), stage("reduce", 1200, ["map"], mean_s=2), overhead_s=4)


def test_a_profile_is_put_shown_copied_and_removed(runcast, new_workload, tmp_path):
    name, other, file = new_workload({"vms": "nodes"}), new_workload({"vms": "nodes"}), tmp_path / "job.json"
    file.write_text(json.dumps(PROFILE))
    assert "No value for the dimension 'vms'" in runcast(f"profile {name} --file", file).failure()
    assert runcast(f"profile {name} vms=6 --file", file).status == 0
    assert [" ".join(line.split()) for line in runcast(f"profile {name}").out.splitlines()] == [
        "Described, at vms=6: 60 slots, 4 s of overhead.",
        "stage tasks mean longest after",
        "map 3 40 s 1 min 30 s",
        "reduce 1,200 2 s 2 s map",
    ]
    file.write_text(runcast(f"profile {name} --json").out)
    assert runcast(f"profile {other} --json --file", file).json() == {
        "config": {"vms": 6},
        "profile": PROFILE,
        "run": None,
    }
    assert runcast(f"profile {name} --remove").status == 0
    assert "has no job profile" in runcast(f"profile {name}").failure()


def test_it_says_when_a_runs_profile_takes_precedence(runcast, new_workload, tmp_path):
    name = new_workload({"vms": "nodes"}, [{"id": "first", "config": {"vms": 2}, "runtime_s": 9, "profile": PROFILE}])
    (file := tmp_path / "job.json").write_text(json.dumps(PROFILE))
    result = runcast(f"profile {name} vms=6 --file", file)
    assert "takes precedence" in result.err
    assert result.out.startswith("From run first, at vms=2")


def test_a_configuration_without_a_file_is_refused(offline):
    assert "--file" in offline("profile job vms=6").failure()
