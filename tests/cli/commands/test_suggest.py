def test_a_starting_design_is_a_table_of_configurations(runcast, new_workload):
    line = f"suggest {new_workload({'vms': 'nodes'})} vms=1..16 --count 3"
    expected = ["vms", *(str(config["vms"]) for config in runcast(f"{line} --json").json()["configs"])]
    assert len(expected) == 4
    assert runcast(line).out.split() == runcast(f"{line} --csv").out.split() == expected
    assert "starting design" in runcast(line).err


def test_a_budget_shortens_the_list(runcast, trained):
    result = runcast(f"suggest {trained} vms=1..8 input=120 engine=3.1 --budget 15 --price node_hour=3")
    header, *rows = result.out.splitlines()
    assert (header.split()[-2:], len(rows)) == (["runtime", "price"], 2)
    assert "2 runs of the 5" in result.err
