def test_csv_is_that_of_the_service(runcast, local_service, trained):
    query = "_over=vms&input=200&engine=3.10&_node_hour=2&_format=csv"
    expected = local_service.client.get(f"/v1/workloads/{trained}/curve?{query}").text
    assert runcast(f"curve {trained} --over vms input=200 engine=3.10 --price node_hour=2 --csv").out == expected


def test_the_table_has_a_row_for_each_value(runcast, trained):
    header, *rows, _ = runcast(f"curve {trained} --over vms vms=2,4,16 input=200 engine=3.1").out.splitlines()
    assert [row.split()[0] for row in rows] == ["2", "4", "16"]
    assert (header.split()[-1], rows[-1].split()[-1]) == ("extrapolated", "vms")
