"""What can be checked of the Docker files without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from sqlalchemy import URL, make_url

from tests.support.waiting import eventually, free_port

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
HEALTH_CHECK = json.loads(re.search(r"^HEALTHCHECK .*?CMD (\[.*?\])$", DOCKERFILE, re.MULTILINE | re.DOTALL)[1])


def compose_config(password):
    for compose in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(compose[0]) and subprocess.run([*compose, "version"], capture_output=True).returncode == 0:
            environment = os.environ | {"POSTGRES_PASSWORD": password}
            return subprocess.run([*compose, "config"], cwd=ROOT, env=environment, capture_output=True, text=True)
    pytest.skip("Docker Compose is not installed")


@pytest.mark.slow
def test_compose_gives_every_service_the_password():
    done = compose_config("p@ss/word")
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert services["db"]["environment"]["POSTGRES_PASSWORD"] == "p@ss/word"
    assert [services[name]["environment"]["PGPASSWORD"] for name in ("api", "worker")] == ["p@ss/word"] * 2


@pytest.mark.slow
def test_compose_has_no_default_password():
    done = compose_config("")
    assert done.returncode != 0
    assert "POSTGRES_PASSWORD" in done.stderr


def test_the_files_that_the_image_copies_reach_it_and_build_a_wheel(tmp_path):
    sources = [name for line in re.findall(r"^COPY (?!--)(.*)", DOCKERFILE, re.MULTILINE) for name in line.split()[:-1]]
    assert set(sources) == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    for name in sources:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    (wheel,) = WheelBuilder(str(tmp_path)).build(directory=str(tmp_path / "dist"), versions=["standard"])
    assert Path(wheel).name.startswith("runcast-")


class PlainProcesses:
    """Runs the containers' commands here, on a free loopback port and a scratch database."""

    def __init__(self, database_url, folder):
        self.port = free_port()
        url = make_url(database_url)
        driver = make_url(SERVICES["api"]["environment"]["RUNCAST_DATABASE_URL"]).drivername
        without_password = URL.create(driver, url.username, None, url.host, url.port, url.database, url.query)
        environment = os.environ | {
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
            "RUNCAST_DATABASE_URL": without_password.render_as_string(),
            "PGPASSWORD": url.password or "",
        }
        self.options = {"env": environment, "cwd": folder, "text": True}

    def local(self, command):
        return [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(self.port)) for word in command]

    def run(self, *command):
        return subprocess.run(self.local(command), capture_output=True, **self.options)

    @contextmanager
    def started(self, service):
        with subprocess.Popen(self.local(SERVICES[service]["command"]), **self.options) as process:
            try:
                yield process
            finally:
                process.terminate()


def test_the_compose_commands_work_together_on_postgresql(postgres_url, tmp_path):
    stack = PlainProcesses(postgres_url, tmp_path)
    assert stack.run(*HEALTH_CHECK).returncode != 0
    with ExitStack() as running:
        processes = [running.enter_context(stack.started(name)) for name in ("api", "worker", "worker")]
        key = stack.run("runcast", "keys", "create", "admin", "--scope", "admin").stdout.strip()
        eventually(lambda: stack.run(*HEALTH_CHECK).returncode == 0)
        workload = f"http://127.0.0.1:{stack.port}/v1/workloads/kmeans/"
        client = running.enter_context(httpx.Client(base_url=workload, timeout=120, trust_env=False))
        eventually(lambda: client.get("models").status_code == 401)
        client.headers["Authorization"] = f"Bearer {key}"
        assert (
            client.post("imports", content=(ROOT / "app/runcast/examples/kmeans.csv").read_bytes()).json()["created"]
            == 448
        )
        assert client.post("trainings?wait=60", json={"kind": "mlr"}).json()["status"] == "succeeded"
        assert client.get("predict?vms=4&cpus=2&ram=8&input=5e8").json()["runtime_s"] > 0
        assert [process.poll() for process in processes] == [None] * 3
    assert [process.returncode for process in processes] == [0] * 3
