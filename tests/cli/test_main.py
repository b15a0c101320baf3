import os
import subprocess
import sys
from importlib import metadata

import pytest

SLOW_TO_IMPORT = {"numpy", "scipy", "sqlalchemy", "fastapi", "dbos", "markdown_it"}


def packages_imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "runcast", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-500:]
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in packages
    return packages


def test_help_imports_nothing_slow():
    assert packages_imported_by("--help") & SLOW_TO_IMPORT == set()


def test_predict_imports_nothing_slow(local_service, trained):
    arguments = ("predict", trained, "vms=2", "input=200", "engine=3.1", "--url", local_service.url)
    assert packages_imported_by(*arguments) & SLOW_TO_IMPORT == set()


def test_version(offline):
    assert offline("--version").out == f"runcast {metadata.version('runcast')}\n"


def test_no_arguments_show_the_commands(offline):
    assert "recommend" in offline("").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [("predict", "WORKLOAD"), ("predikt", "predikt"), ("serve --port 70000", "--port"), ("import no.csv", "no.csv")],
)
def test_wrong_usage_is_one_line(offline, line, cause):
    assert cause in offline(line).failure(status=2)


@pytest.mark.parametrize("line", ["serve", "worker", "keys list"])
def test_a_bad_setting_is_named(offline, monkeypatch, line):
    monkeypatch.setenv("RUNCAST_LOG_LEVEL", "loud")
    assert "RUNCAST_LOG_LEVEL" in offline(line).failure()


def test_the_service_computes_on_one_thread_unless_told_otherwise(offline, monkeypatch):
    seen = []
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    monkeypatch.setattr("runcast.server.serve.serve", lambda *_, **__: seen.append(dict(os.environ)))
    offline("serve")
    assert (seen[0]["OPENBLAS_NUM_THREADS"], seen[0]["OMP_NUM_THREADS"]) == ("1", "3")


def test_a_measured_command_keeps_its_threads(local_service, new_workload, tmp_path):
    command = ["measure", new_workload({}), "--repeats", "1", "--", "sh", "-c", "env > seen"]
    environment = {"PATH": os.environ["PATH"], "RUNCAST_URL": local_service.url, "XDG_STATE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "runcast", *command], env=environment, cwd=tmp_path, check=True)
    assert "THREADS" not in (tmp_path / "seen").read_text()
