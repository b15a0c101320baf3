import gzip
import json
from datetime import UTC, datetime, time, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runcast.common.errors import Invalid
from tests.formats.files import workbook

HEADER = ["nodes", "machine", "memory", "runtime_s"]
ROWS = [[2, "m5.large", 7.5, 4593.25], [16, "Größe L", 32, 90]]
RUNS = [(dict(zip(HEADER[:3], row, strict=False)), row[3]) for row in ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CLEAN = "nodes,machine,memory,runtime_s\n2,m5.large,7.5,4593.25\n16,Größe L,32,90\n"
TITLES, BODY = CLEAN.split("\n", 1)

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": "sep=;\nnodes;machine;memory;runtime_s\n2;m5.large;7,5;4.593,25\n16;Größe L;32;90",
    "spaces between thousands": CLEAN.replace("4593.25", "4\u202f593.25"),
    "commas between thousands": CLEAN.replace("4593.25", '"4,593.25"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308").replace(" L", "\xa0L"),
    "title": f"Runs of March, by the data team\n\nExported,2026\n{CLEAN}",
    "group titles": f"Cluster,,,Result\n{CLEAN}",
    "hash and spaces": "#" + CLEAN.replace(",", ", ") + "# the end\n",
    "empty rows and columns": "\n,,,,\n" + CLEAN.replace("\n", ",\n \n") + ",,,,\n",
    "totals": CLEAN + "Total,,39.5,4683.25\nAverage,,19.75,2341.6\n",
    "two files joined": CLEAN.replace("16,", f"{TITLES}\n16,"),
    "Markdown": "|" + f"{TITLES}\n---,---,---,--:\n{BODY}".strip().replace(",", " | ").replace("\n", "|\n|") + "|",
    "words in the header": "NODES, Machine ,Memory (GB),Time (s)\n" + BODY,
    "units in the header": "nodes,machine,memory_mb,runtimeMs\n2,m5.large,7680,4593250\n16,Größe L,32768,90000",
    "a row of units": "nodes,machine,memory,runtime\n-,,GB,s\n" + BODY,
    "a column of units": "nodes,machine,memory,runtime,unit\n2,m5.large,7.5,4593.25,s\n16,Größe L,32,1.5,min",
    "units in the cells": "nodes,machine,memory,Elapsed\n2 nodes,m5.large,7680m,1:16:33.25\n16,Größe L,32 GB,1.5 min",
    "results and notes": f",{TITLES},map_time_s,Mavg,Mmax,Notes\n0,2,m5.large,7.5,4593.25,1,2,3,\n"
    "1,16,Größe L,32,90,4,5,6,odd",
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON": json.dumps(RECORDS, indent=2),
    "JSON in a wrapper": json.dumps({"items": RECORDS, "next": None}),
    "JSON by column": json.dumps({name: dict(enumerate(row[name] for row in RECORDS)) for name in HEADER}),
    "JSON as posted": json.dumps([{"config": config, "runtime_s": runtime_s} for config, runtime_s in RUNS]),
    "JSON Lines of text": "\n\n".join(json.dumps({key: str(value) for key, value in row.items()}) for row in RECORDS),
    "xlsx": workbook(
        notes=[["Read me"], ["first"]], runs=[["March"], [], [None, *HEADER], *([None, *r] for r in ROWS)]
    ),
    "xlsx with times": workbook(
        runs=[[*HEADER[:3], "Duration"], [*ROWS[0][:3], timedelta(seconds=4593.25)], [*ROWS[1][:3], time(0, 1, 30)]]
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_runs(imported, way):
    result = imported(SAVED[way])
    assert result.rows == RUNS
    assert result.answer.dimensions == {"nodes": "nodes", "machine": "machine", "memory": "memory"}


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        *[("1:02:03", 3723), ("1-02:03:04", 93784), ("1 day, 0:00:01", 86401), ("1:02.5", 62.5), ("PT1H2M", 3720)],
        *[("90 min", 5400), ("1.1 min", 66), ("1h 30m", 5400), ("1m2.345s", 62.345), ("250ms", 0.25), ("２ s", 2)],
    ],
)
def test_durations(imported, cell, seconds):
    assert imported(f"vms\ttime\n1\t{cell}\n").rows == [({"vms": 1}, seconds)]


@pytest.mark.parametrize(
    ("content", "named", "options", "seconds"),
    [
        ("vms,Runtime\n1,5000", "Row 2, column 'Runtime'", {"unit": "ms"}, 5),
        ("vms,time\n1,10:30", "Row 2, column 'time'", {"unit": "h"}, 37800),
        ("vms,runtime_min,runtime_max\n1,5,6", "Row 2, column 'runtime_min'", {"unit": "s"}, 5),
        ("vms;runtime_s\n1;1.234", "Row 2, column 'runtime_s'", {"decimal": "comma"}, 1234),
        ('vms,runtime_s\n1,"1,234"', "Row 2, column 'runtime_s'", {"decimal": "comma"}, 1.234),
        ("vms,date,runtime_s\n1,01/02/2024,5", "Row 2, column 'date'", {"day_first": True}, 5),
        ("vms,date,time\n1,2024-01-01,10:00:00", "time of day", {"runtime_column": "time"}, 36000),
        ("vms,spent_s\n1,5", "'spent_s'", {"runtime_column": "Spent"}, 5),
        (workbook(a=[["time_s"], [1]], b=[["time_s"], [2]]), "'a', 'b'", {"sheet": "b"}, 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(imported, content, named, options, seconds):
    message = imported.refusal(content)
    assert named in message
    assert next(iter(options)) in message
    assert imported(content, **options).runs[0].runtime_s == seconds


def test_a_cell_merged_over_repeats_holds_for_each(imported):
    rows = [["Results"], ["vms", "runtime_s"], [2, 5], [None, 6]]
    assert imported(workbook(merged=["A1:B1", "A3:A4"], runs=rows)).rows == [({"vms": 2}, 5), ({"vms": 2}, 6)]


def test_another_column_settles_the_decimal_mark(imported):
    assert imported("ram;runtime_s\n0,5;1.234").rows == [({"ram": 0.5}, 1234)]
    assert imported("ram;runtime_s\n0.5;1.234").rows == [({"ram": 0.5}, 1.234)]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (CLEAN.replace("7.5", "about 7"), "Row 2, column 'memory': 'about 7'"),
        (CLEAN.replace("32", "inf"), "Row 3, column 'memory': 'inf'"),
        (CLEAN.replace("32", "n/a"), "Row 3, column 'memory' has no value"),
        (CLEAN.replace("90", "#DIV/0!"), "Row 3, column 'runtime_s'"),
        (CLEAN.replace("90", "-90"), "Row 3"),
        ("k,runtime_s\n1,5\n2,5\n1_0,5\n", "Row 4, column 'k'"),
        ("input,runtime_s\n5 MB,5\n5,5\n", "Row 3, column 'input'"),
        ("vms;runtime_s\n1;1,5\n1;2.5\n", "Row 3, column 'runtime_s'"),
        ("runtime_s,status\n5,so-so\n", "Row 2, column 'status'"),
        (CLEAN[:-8], "Row 3 has 2 cells"),
        (CLEAN.replace("m5", '"m5'), "Row 2 has a quotation mark"),
        (CLEAN.encode("cp1252"), "Line 3 is not UTF-8"),
        ("vms,VMs,runtime_s\n1,2,3\n", "twice"),
        ("节点,runtime_s\n1,2\n", "`map`"),
        (BODY.replace("m5.large", "1").replace("Größe L", "2"), "no header"),
        (TITLES, "no rows"),
        ("", "empty"),
        (json.dumps(RECORDS)[:-9], "not valid JSON"),
        ('{"runtime_s": 5, "\\ud800": 1}', "half of a character"),
        ("[" * 10_000, "nests too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_and_nothing_is_stored(imported, content, named):
    assert named in imported.refusal(content)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        *[("finished_at", "2024-01-31T18:30:00+01:00"), ("Date", "31.01.2024 17:30"), ("End", "1/31/2024 5:30 PM")],
        *[("timestamp", "1706722200000"), ("date", "45322.72916667"), ("Start time", "31 Jan 2024 17:29:00")],
    ],
)
def test_dates(imported, title, cell):
    (run,) = imported(f"{title},runtime_s\n{cell},60\n").runs
    assert (run.config, run.finished_at) == ({}, datetime(2024, 1, 31, 17, 30, tzinfo=UTC))


@pytest.mark.parametrize(
    ("titles", "good", "bad"),
    [
        *[("State", "COMPLETED", "Failed"), ("result", "ok", "error"), ("completed", "TRUE", "FALSE")],
        *[("failed", "no", "yes"), ("error", "", "out of memory"), ("status,exit_code", "done,0", "done,137")],
    ],
)
def test_a_failed_run_never_becomes_a_runtime(imported, titles, good, bad):
    runs = imported(f"vms,runtime_s,{titles}\n1,60,{good}\n1,2,{bad}\n").runs
    assert [(run.config, run.status) for run in runs] == [({"vms": 1}, "succeeded"), ({"vms": 1}, "failed")]


def test_unfinished_rows_are_counted(imported):
    result = imported("vms,runtime_s,status\n1,9,timeout\n,3,running\n3,,ok\n4,,failed\n")
    assert [(run.runtime_s, run.status) for run in result.runs] == [(9, "timed_out"), (None, "failed")]
    assert [(entry.count, entry.examples) for entry in result.answer.left_out] == [(1, ["Row 3"]), (1, ["Row 4"])]


def test_settings_stay_dimensions_and_codes_stay_text(imported):
    titles = "nM,max_iterations,timeout_s,log_level,engine,build,input,runtime_s"
    runs = imported(f"{titles}\n144,10,30,info,3.1,007,500 MB,5\n144,10,1 min,warn,3.10,008,2 GB,5\n").runs
    assert list(runs[1].config.values()) == [144, 10, 60, "warn", "3.10", "008", 2]
    assert runs[0].config["input"] == 0.5


def test_a_workloads_dimensions_decide_how_columns_are_read(imported):
    roles = {"VMs": "nodes", "input_gb": "size", "tier": "category", "ram": "memory"}
    content = "workers,Input (MB),Tier,ram,site,runtime_s\n2,500,1,,lab,5\n"
    result = imported(content, into=roles, defaults={"ram": 8}, map=["workers:VMs"])
    assert result.rows == [({"VMs": 2, "input_gb": 0.5, "tier": "1", "ram": 8}, 5)]
    assert "'site'" in result.answer.warnings[0]


def test_a_varying_column_that_the_workload_lacks_is_not_dropped_unasked(imported):
    content = "vms,input,runtime_s\n1,10,5\n1,20,9\n"
    assert "'input' varies" in imported.refusal(content, into={"vms": "nodes"})
    assert imported(content, into={"vms": "nodes"}, ignore=["input"]).rows == [({"vms": 1}, 5), ({"vms": 1}, 9)]
    assert imported(content, set=["input:5e8", "ram:512MB"]).runs[0].config == {"vms": 1, "input": 5e8, "ram": 0.5}


def test_a_size_in_another_unit_than_the_stored_runs_is_refused(imported):
    imported("input,runtime_s\n5e8,5\n", name="in-bytes")
    with pytest.raises(Invalid, match="another unit"):
        imported("input,runtime_s\n600 MB,5\n", name="in-bytes")


@settings(max_examples=40)
@given(st.lists(st.integers(1, 10**10), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_read_back_in_any_locale(imported, hundredths, marks):
    cells = [f"{number / 100:,.2f}".translate(str.maketrans(",.", marks)) for number in hundredths]
    runs = imported("\n".join(["vms;runtime_s", *(f"1;{cell}" for cell in cells)])).runs
    assert [run.runtime_s for run in runs] == [number / 100 for number in hundredths]


@pytest.mark.parametrize(
    "title",
    [
        "shuffle_gb",
        "spill_bytes",
        "gc_pct",
        "GC %",
        "Shuffle Read (MB)",
        "memoryBytesSpilled",
        "output_rows",
        "failed_tasks",
        "cpu_pct",
        "%MEM",
        "cache_hit_ratio",
    ],
)
def test_what_an_engine_meters_is_no_dimension(imported, title):
    assert imported(f"nodes,{title},runtime_s\n1,3,10\n2,4,6\n").runs[0].config == {"nodes": 1}


@pytest.mark.parametrize(
    "title", ["shuffle_partitions", "gc_threads", "shuffle_buffer_kb", "input_bytes", "write_batch_size"]
)
def test_a_setting_with_such_a_word_is_one(imported, title):
    assert imported(f"nodes,{title},runtime_s\n1,3,10\n2,4,6\n").runs[0].config == {"nodes": 1, title: 3}


@pytest.mark.parametrize(
    ("end", "hour"),
    [("2026-05-01 12:00", 10), ("1 May 2026 12:00", 10), ("1 May 2026 12:00 UTC", 12), ("2026-05-01T12:00-01:00", 13)],
)
def test_a_time_zone_is_for_times_that_name_none(imported, end, hour):
    assert imported(f"runtime_s,end\n5,{end}\n", timezone="Europe/Paris").runs[0].finished_at.hour == hour
