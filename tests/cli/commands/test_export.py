RUNS = [{"config": {"vms": 2, "tag": "=größe"}, "runtime_s": 10.5, "id": "a"}]
ROLES = {"vms": "nodes", "tag": "category"}


def test_an_export_goes_to_stdout_or_to_a_file_that_imports_back(runcast, new_workload, tmp_path):
    name, copy, file = new_workload(ROLES, RUNS), new_workload(ROLES), tmp_path / "runs.csv"
    shown = runcast(f"export {name}").out
    assert shown.splitlines()[1].startswith("a,2,'=größe,10.5,succeeded,")
    assert runcast(f"export {name} -o", file).status == 0
    assert "1 new run." in runcast(f"import -w {copy}", file).out
    assert runcast(f"export {copy}").out == shown


def test_a_refusal_leaves_the_file_alone(runcast, tmp_path):
    (file := tmp_path / "runs.csv").write_text("kept")
    assert "no workload" in runcast("export nothing-like-it -o", file).failure()
    assert file.read_text() == "kept"
