"""Small files of each format."""

import io
import json
import zipfile

import fastavro
import openpyxl


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, its_content in files.items():
            archive.writestr(name, its_content)
    return content.getvalue()


def workbook(merged=(), **sheets):
    """Each sheet is a list of rows, or a dict of cells by address."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        if isinstance(rows, dict):
            for address, value in rows.items():
                sheet[address] = value
        else:
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content)
    return content.getvalue()


def flink_job(number=1, parallelism=4, state="FINISHED", duration_ms=1500, name="join"):
    job = {
        "jid": f"{number:032x}",
        "name": name,
        "state": state,
        "end-time": 1_700_000_000_000,
        "duration": duration_ms,
    }
    return job | ({"vertices": [{"parallelism": parallelism}, {"parallelism": 1}]} if parallelism else {})


def job_history(binary=False, last="JOB_FINISHED", error=""):
    """Three maps of 10 s on two slots, and a reducer that starts early and ends 5 s after them. Runs for 28 s."""

    def attempt(kind, task, start_s, end_s, outcome="FINISHED"):
        ids = {"taskid": task, "attemptId": f"{task}_{start_s}"}
        return [
            (f"{kind}_ATTEMPT_STARTED", ids | {"startTime": at(start_s)}),
            (f"{kind}_ATTEMPT_{outcome}", ids | {"finishTime": at(end_s), "error": error}),
        ]

    def at(seconds):
        return 1_700_000_000_000 + 1000 * seconds

    groups = [
        {
            "name": "org.apache.hadoop.mapreduce.FileSystemCounter",
            "counts": [{"name": "HDFS_BYTES_READ", "value": 530}],
        },
        {"name": "org.apache.FileInputFormatCounter", "counts": [{"name": "BYTES_READ", "value": 500}]},
    ]
    events = [
        ("JOB_SUBMITTED", {"jobid": "job_1_0001", "jobName": "sort", "userName": "ops", "submitTime": at(-60)}),
        ("JOB_INITED", {"launchTime": at(0), "totalMaps": 7}),
        *attempt("MAP", "m0", 2, 12),
        *attempt("MAP", "m1", 2, 12),
        *attempt("MAP", "m2", 3, 4, "FAILED"),
        *attempt("MAP", "m2", 12, 22),
        *attempt("REDUCE", "r0", 13, 27),
        (last, {"finishTime": at(28), "totalCounters": {"groups": groups}}),
    ]
    return _avro_binary(events) if binary else _avro_json(events)


def _avro_json(events):
    lines = [json.dumps({"type": kind, "event": {f"org.apache.{kind}": fields}}) for kind, fields in events]
    return ("Avro-Json\n{}\n" + "\n\n".join(lines) + "\n").encode()


def _avro_binary(events):
    records = {kind: _avro_type(kind, fields) for kind, fields in events}
    fields = [{"name": "type", "type": "string"}, {"name": "event", "type": list(records.values())}]
    schema, content = {"type": "record", "name": "Event", "fields": fields}, io.BytesIO()
    for kind, event in events:
        fastavro.schemaless_writer(content, schema, {"type": kind, "event": (kind, event)})
    return f"Avro-Binary\n{json.dumps(schema)}\n".encode() + content.getvalue()


def _avro_type(name, value):
    if isinstance(value, dict):
        fields = [{"name": key, "type": _avro_type(f"{name}_{key}", item)} for key, item in value.items()]
        return {"type": "record", "name": name, "fields": fields}
    if isinstance(value, list):
        return {"type": "array", "items": _avro_type(name, value[0])}
    return "string" if isinstance(value, str) else "long"
