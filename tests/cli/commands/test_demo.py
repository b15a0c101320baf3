import os
import socket
import subprocess
import sys
from itertools import takewhile

import httpx
import psutil
import pytest

from runcast.cli.demo.examples import EXAMPLES
from runcast.cli.demo.service import free_port


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        yield holder.getsockname()[1]


def contents(url):
    with httpx.Client(base_url=url, trust_env=False) as client:
        workloads = client.get("/v1/workloads").json()["items"]
        return {
            workload["name"]: (workload["runs"], client.get(f"/v1/workloads/{workload['name']}/models").json()["items"])
            for workload in workloads
        }


def run_demo(environment):
    """What the demo printed and what it then served, having checked that it stops cleanly."""
    command = [sys.executable, "-m", "runcast", "demo", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = "".join(takewhile(lambda line: not line.startswith("Serving at"), demo.stdout))
            served = contents(printed.partition("RUNCAST_URL=")[2].split()[0])
            descendants = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert [left for left in psutil.wait_procs(descendants, timeout=10)[1] if left.status() != "zombie"] == []
    return printed, served


@pytest.mark.slow
def test_the_demo_stores_nothing_twice_and_leaves_real_data_alone(local_service, tmp_path):
    before = contents(local_service.url).keys()
    environment = os.environ | {
        "HOME": str(tmp_path / "home?"),
        "XDG_DATA_HOME": str(tmp_path / "home?"),
        "RUNCAST_DATABASE_URL": f"sqlite:///{tmp_path}/real.db",
        "RUNCAST_URL": local_service.url,
        "RUNCAST_API_KEY": "a-key-of-the-real-service",
    }
    printed, served = run_demo(environment)
    assert printed.count("Typical runtime") == len(EXAMPLES)
    assert "Best first" in printed
    assert (served["kmeans"][0], served["wordcount"][0]) == (448, 400)
    runs, models = served["mapreduce-example"]
    assert (runs, [model["kind"] for model in models]) == (0, ["hybrid"])
    assert "example profile, made up" in printed
    assert "mean runtime" in printed

    printed, served_again = run_demo(environment)
    assert "0 new runs, 448 already stored" in printed
    assert served_again == served
    assert [file.name for file in tmp_path.rglob("*.db")] == ["demo.db"]
    assert contents(local_service.url).keys() == before


def test_a_taken_default_port_gives_way_to_a_free_one(taken_port, capsys):
    assert free_port(taken_port, or_any=True) not in (0, taken_port)
    assert f"Port {taken_port} is taken" in capsys.readouterr().out


def test_a_taken_port_that_was_asked_for_is_an_error(offline, taken_port, tmp_path):
    assert f"port {taken_port}" in offline("demo --port", taken_port, "--data-dir", tmp_path).failure()
