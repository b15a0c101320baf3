"""Writes Spark event logs, with the fields and the field order that Spark uses."""

import gzip
import heapq
import json
import random
import struct

import cramjam
import zstandard

START_MS = 1_700_000_000_000
SECRET = "s3-key-that-must-not-be-stored"
_METRICS = (
    *("executorDeserializeTime", "executorDeserializeCpuTime", "executorRunTime", "executorCpuTime", "resultSize"),
    *("jvmGCTime", "peakExecutionMemory", "shuffle.write.bytesWritten", "shuffle.write.writeTime", "input.bytesRead"),
)


class Log:
    """A driver with a clock: `run` schedules a job's stages on the executors and logs what happens."""

    def __init__(self, name="etl", app_id="app-1", executors=2, cores=2, hosts=None, attempt=None, settings=None):
        self.lines, self.now_ms, self.slots = [], START_MS, executors * cores
        self._jobs = self._stages = 0
        self._random = random.Random(0)
        self.event("LogStart", {"Spark Version": "3.5.1"})
        properties = {"spark.master": "yarn", "spark.executor.memory": "4096m", "spark.secret": SECRET}
        self.event("EnvironmentUpdate", {"Spark Properties": properties | (settings or {})})
        start = {"App Name": name, "App ID": app_id, "Timestamp": START_MS, "User": "ops"}
        self.event("ApplicationStart", start | ({"App Attempt ID": str(attempt)} if attempt else {}))
        for number in range(executors):
            self.add_executor(number, cores, host=number % (hosts or executors))
        self.wait(2)

    def event(self, kind, fields):
        self.lines.append(json.dumps({"Event": f"SparkListener{kind}", **fields}, separators=(",", ":")) + "\n")

    def wait(self, seconds):
        self.now_ms += round(seconds * 1000)
        return self

    def add_executor(self, number, cores, host, profile=0):
        about = {"Host": f"{SECRET}-{host}", "Total Cores": cores, "Resource Profile Id": profile}
        self.event("ExecutorAdded", {"Timestamp": self.now_ms, "Executor ID": str(number), "Executor Info": about})

    def run(self, *stages, result="JobSucceeded", message="", bytes_per_task=1000):
        """Each stage is a list of task durations, and comes after the one before."""
        job, ids = self.start_job(len(stages))
        for at, (stage, durations_s) in enumerate(zip(ids, stages, strict=True)):
            self.run_stage(stage, durations_s, ids[:at][-1:], 0 if at else bytes_per_task)
        return self.end_job(job, result, message)

    def start_job(self, stages, query=None):
        job, ids = self._jobs, list(range(self._stages, self._stages + stages))
        self._jobs, self._stages = job + 1, self._stages + stages
        properties = {} if query is None else {"Properties": {"spark.sql.execution.id": str(query)}}
        self.event("JobStart", {"Job ID": job, "Submission Time": self.now_ms, "Stage IDs": ids, **properties})
        return job, ids

    def end_query(self, query, error=None):
        """Spark 3.4 and later give an error, which is empty on success."""
        fields = {"Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd", "executionId": query}
        self.event("", fields | {"time": self.now_ms} | ({} if error is None else {"errorMessage": error}))
        return self

    def end_job(self, job, result="JobSucceeded", message=""):
        outcome = {"Result": result} | ({"Exception": {"Message": message}} if message else {})
        self.event("JobEnd", {"Job ID": job, "Completion Time": self.now_ms, "Job Result": outcome})
        return self

    def run_stage(self, stage, durations_s, parents=(), bytes_per_task=0, lineage=None):
        submitted_ms, free_at = self.now_ms, [self.now_ms] * self.slots
        for index, duration_s in enumerate(durations_s):
            launch_ms = free_at[0]
            heapq.heapreplace(free_at, launch_ms + round(duration_s * 1000))
            self.task(stage, index, launch_ms, duration_s, bytes_read=bytes_per_task)
        self.now_ms = max(free_at)
        about = {"Stage ID": stage, "Stage Attempt ID": 0, "Stage Name": SECRET, "Number of Tasks": len(durations_s)}
        times = {"Parent IDs": list(parents), "Submission Time": submitted_ms, "Completion Time": self.now_ms}
        self.event("StageCompleted", {"Stage Info": about | times | ({"RDD Info": lineage} if lineage else {})})

    def task(self, stage, index, launch_ms, duration_s, reason="Success", bytes_read=0):
        where = {"Stage ID": stage, "Stage Attempt ID": 0}
        info = {"Task ID": index, "Index": index, "Attempt": 0, "Launch Time": launch_ms, "Executor ID": "0"}
        info |= {"Host": SECRET, "Locality": "PROCESS_LOCAL", "Speculative": False, "Getting Result Time": 0}
        self.event("TaskStart", where | {"Task Info": info | {"Finish Time": 0, "Failed": False, "Accumulables": []}})
        counts = {name: self._random.randrange(10**6) for name in _METRICS}
        accumulables = [
            {"ID": at, "Name": f"internal.metrics.{name}", "Update": count, "Value": count * 7, "Internal": True}
            for at, (name, count) in enumerate(counts.items())
        ]
        info |= {"Finish Time": launch_ms + round(duration_s * 1000), "Failed": False, "Accumulables": accumulables}
        metrics = counts | {"Input Metrics": {"Bytes Read": bytes_read, "Records Read": 1}, "Updated Blocks": []}
        self.event(
            "TaskEnd", where | {"Task End Reason": {"Reason": reason}, "Task Info": info, "Task Metrics": metrics}
        )

    def end(self, **fields):
        self.event("ApplicationEnd", {"Timestamp": self.wait(1).now_ms, **fields})
        return self.content()

    def content(self):
        return "".join(self.lines).encode()


def finished_log(**settings):
    """On four slots: 2 s of start-up, two waves of 10 s, one of 5 s, and 1 s to end. It reads 8,000 bytes."""
    return Log(**settings).run([10] * 8, [5] * 4).end()


def _blocks(content, size=4096):
    return [content[start : start + size] for start in range(0, len(content), size)]


def _lz4(content):
    def block(token, packed, size):
        return struct.pack("<8sBIII", b"LZ4Block", token, len(packed), size, 0) + packed

    first, *rest = _blocks(content)
    packed = [block(0x25, bytes(cramjam.lz4.compress_block(each, store_size=False)), len(each)) for each in rest]
    return b"".join([block(0x15, first, len(first)), *packed, block(0x15, b"", 0)])


def _snappy(content):
    blocks = [bytes(cramjam.snappy.compress_raw(each)) for each in _blocks(content)]
    return b"\x82SNAPPY\x00" + struct.pack(">II", 1, 1) + b"".join(struct.pack(">I", len(b)) + b for b in blocks)


def _lzf(content):
    """Literals alone. failing/spark.lzf has back references."""
    packed = [(b"".join(bytes([len(run) - 1]) + run for run in _blocks(each, 32)), each) for each in _blocks(content)]
    return b"".join(struct.pack(">3sHH", b"ZV\x01", len(block), len(each)) + block for block, each in packed)


# As Spark's codecs frame them: zstd in many frames, lz4 and snappy in their Java libraries' blocks.
CODECS = {
    "gzip": gzip.compress,
    "zstd": lambda content: b"".join(map(zstandard.compress, _blocks(content))),
    "lz4": _lz4,
    "lzf": _lzf,
    "snappy": _snappy,
}
