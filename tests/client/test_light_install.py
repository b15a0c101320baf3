"""The light wheel, run with nothing importable but itself and what it declares. .ci/clean-install does it with pip."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
# The commands that say what to install.
NEEDS_EVERYTHING = ("runcast.cli.demo", "runcast.cli.measuring")


def dependencies(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]


def link_installed(requirements, folder):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            installed = metadata.distribution(requirement.name)
            for top in {file.parts[0] for file in installed.files} - {"..", *os.listdir(folder)}:
                (folder / top).symlink_to(installed.locate_file(top))
            link_installed(installed.requires or (), folder)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    (built,) = WheelBuilder(str(ROOT / "client")).build(directory=str(folder), versions=["standard"])
    with ZipFile(built) as wheel:
        wheel.extractall(folder)
    link_installed(dependencies(ROOT / "client"), folder)
    return folder


@pytest.fixture
def python(site, local_service):
    def run(*arguments):
        command, environment = [sys.executable, "-S", *arguments], {"RUNCAST_URL": local_service.url}
        done = subprocess.run(command, cwd=site, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_it_asks_for_what_the_whole_asks_for():
    assert set(dependencies(ROOT / "client")) <= set(dependencies(ROOT))


def test_every_module_imports(python, site):
    paths = (path.relative_to(site).with_suffix("") for path in (site / "runcast").rglob("*.py"))
    modules = [name for path in paths if not (name := ".".join(path.parts)).startswith(NEEDS_EVERYTHING)]
    assert python("-c", f"import {', '.join(modules)}; print('imported')") == "imported\n"


def test_the_commands_that_talk_http_work(python, trained):
    assert python("-m", "runcast", "--version") == f"runcast-client {metadata.version('runcast')}\n"
    assert "Typical runtime" in python("-m", "runcast", "predict", trained, "vms=4")
    assert python("-m", "runcast", "recommend", trained, "--csv").startswith("vms,runtime_s")


@pytest.mark.parametrize(
    "line", ["serve", "worker", "demo", "keys list", "keys create k", "db copy x", "measure w true"]
)
def test_the_others_say_what_to_install(python, line):
    assert "pip install ." in python("-m", "runcast", *line.split())


def test_importing_runcast_changes_nothing_and_loads_nothing_heavy():
    script = """import logging, os, sys
before = dict(os.environ)
import runcast
print(os.environ == before, logging.root.handlers, {"numpy", "httpx", "pydantic", "typer"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", script], env={}, text=True) == "True [] set()\n"
