import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from runcast.cli.watching import watcher
from tests.formats.spark_logs import CODECS
from tests.support.fleet_logs import nightly_log
from tests.support.local import LocalService
from tests.support.service import Process
from tests.support.waiting import eventually, free_port


@pytest.fixture
def service(sqlite_url):
    with LocalService(sqlite_url, worker=False) as running:
        yield running


@pytest.fixture
def watch(offline, service, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return lambda source, *more: offline(f"watch --once --url {service.url}", source, *more)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def sizes(service):
    return {each["name"]: each["runs"] for each in service.client.get("/v1/workloads").json()["items"]}


def an_hour_later(monkeypatch):
    monkeypatch.setattr(watcher, "QUIET_S", -60)


def rolled(job, night, running=False):
    first, *rest = nightly_log(job, night, ended=not running).splitlines(keepends=True)
    app = f"app-{job}-{night}"
    parts = {
        f"events_1_{app}": first,
        f"events_2_{app}": b"".join(rest),
        f"appstatus_{app}{'.inprogress' * running}": b"",
    }
    return {f"eventlog_v2_{app}/{name}": content for name, content in parts.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def test_only_what_is_new_and_finished_is_sent(watch, service, folder, monkeypatch):
    write(folder, {"a": nightly_log("etl", 1), **rolled("etl", 2), **rolled("running", 1, running=True)})
    write(folder, {"b.inprogress": nightly_log("running", 2, ended=False), "c": nightly_log("running", 3, ended=False)})
    assert (watch(folder).status, sizes(service)) == (0, {"etl": 2})
    assert watch(folder).out == ""
    write(folder, {"d": nightly_log("etl", 3)})
    assert watch(folder).out == "1 new log: 1 new run.\n"
    an_hour_later(monkeypatch)
    assert (watch(folder).status, sizes(service)) == (0, {"etl": 3, "running": 3})
    assert watch(folder).out == ""


def test_old_logs_are_not_opened(watch, folder, monkeypatch):
    write(folder, {"a": nightly_log("etl", 1), **rolled("etl", 2)})
    watch(folder)
    monkeypatch.setattr("runcast.cli.watching.folders.Folder._open", lambda *_: pytest.fail("opened"))
    an_hour_later(monkeypatch)
    assert (watch(folder).status, watch(folder).out) == (0, "")


def test_a_bad_log_is_reported_once_and_holds_up_no_other(watch, service, folder, monkeypatch):
    an_hour_later(monkeypatch)
    write(folder, {f"good-{night}": nightly_log("etl", night) for night in range(1, 6)})
    write(folder, {"cut": nightly_log("etl", 9)[:300], "broken.zip": b"PK\x03\x04 and no more", "refused.json": b"{no"})
    result = watch(folder)
    assert (result.status, sizes(service)) == (0, {"etl": 5})
    assert "cut" in result.err
    assert "broken.zip" in result.err
    assert "not valid JSON" in result.err
    assert "refused.json" in result.err
    assert watch(folder).err == ""


def test_a_wrong_option_is_not_blamed_on_the_logs(watch, folder):
    write(folder, {"a": nightly_log("etl", 1)})
    assert "time zone" in watch(folder, "--timezone", "Mars").failure()
    assert "no folder" in watch(folder / "nope").failure()


@pytest.mark.slow
def test_it_outlasts_an_outage_of_the_service(folder, sqlite_url, tmp_path):
    port = free_port()
    write(folder, {"a": nightly_log("etl", 1)})
    options = ("--every", "0.2s", "--state", tmp_path, "--url", f"http://127.0.0.1:{port}")
    with Process("", "watch", folder, *options) as watching, closing(httpx.Client(trust_env=False)) as http:
        watching.wait_until(lambda: "Still watching" in watching.log)
        with Process(sqlite_url, "serve", "--no-worker", "--port", port):
            watching.wait_until(lambda: "1 new run" in watching.log)
            write(folder, {"b": nightly_log("etl", 2)})
            watching.wait_until(lambda: http.get(f"http://127.0.0.1:{port}/v1/workloads/etl").json()["runs"] == 2)


@contextmanager
def serving(command, url, log, **environment):
    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return httpx.get(url, trust_env=False).is_success
        except httpx.TransportError:
            return False

    with log.open("w") as output:
        process = subprocess.Popen(command, env=os.environ | environment, stdout=output, stderr=output)
    try:
        eventually(answers, timeout_s=300, interval_s=0.3)
        yield
    finally:
        process.terminate()
        process.wait()
        print(log.read_text()[-5000:])


@pytest.mark.slow
def test_an_s3_bucket(watch, service, tmp_path, monkeypatch):
    endpoint = f"http://127.0.0.1:{(port := free_port())}"
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    made_up = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1", "MAX_ATTEMPTS": "1"}
    local = {"ENDPOINT_URL": endpoint, "EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull}
    for name, value in (made_up | local | {"SHARED_CREDENTIALS_FILE": os.devnull}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    import s3fs

    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], endpoint, tmp_path / "log"):
        assert "no such bucket" in watch("s3://logs/spark").failure().lower().replace(
            "does not exist", "no such bucket"
        )
        store = s3fs.S3FileSystem(endpoint_url=endpoint)
        store.mkdir("logs")
        assert watch("s3://logs/spark").status == 0
        files = {"a.zstd": CODECS["zstd"](nightly_log("etl", 1)), **rolled("etl", 2), **rolled("sort", 1, running=True)}
        store.pipe({f"logs/spark/{name}": content for name, content in files.items()})
        assert (watch("s3://logs/spark").status, sizes(service)) == (0, {"etl": 2})
        store.pipe("logs/spark/b", nightly_log("etl", 3))
        assert watch("s3a://logs/spark/").out == "1 new log: 1 new run.\n"
        assert (tmp_path / "log").read_text().count("GET /logs/spark/a.zstd") == 1
    assert "Cannot read s3://logs/spark" in watch("s3://logs/spark").failure()


@pytest.mark.slow
def test_a_spark_history_server(watch, service, folder, tmp_path, monkeypatch):
    import pyspark

    write(folder, {"app-etl-1": nightly_log("etl", 1), **rolled("etl", 2)})
    write(folder, {"app-sort-1.inprogress": nightly_log("sort", 1)})
    url = f"http://127.0.0.1:{(port := free_port())}"
    settings = {"fs.logDirectory": folder.as_uri(), "ui.port": port, "fs.update.interval": "1s"}
    options = [f"-Dspark.history.{name}={value}" for name, value in settings.items()]
    java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{Path(pyspark.__file__).parent}/jars/*", *options]
    command = [*java, "org.apache.spark.deploy.history.HistoryServer"]
    listing = f"{url}/api/v1/applications"
    with serving(command, listing, tmp_path / "log", SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost"):
        eventually(lambda: len(httpx.get(listing, trust_env=False).json()) == 3, timeout_s=30)
        assert (watch(url).out, sizes(service)) == ("2 new logs: 2 new runs.\n", {"etl": 2})
        assert watch(url).out == ""
        an_hour_later(monkeypatch)
        assert (watch(url).out, sizes(service)) == ("1 new log: 1 new run.\n", {"etl": 2, "sort": 1})
    assert "Cannot reach the History Server" in watch(url).failure()
