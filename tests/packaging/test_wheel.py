import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def files_in(folder):
    paths = (path for path in (ROOT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(ROOT).as_posix() for path in paths if not path.name.startswith(".")}


def test_the_wheel_carries_the_code_its_data_and_the_migrations_and_no_more(tmp_path):
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(built) as wheel:
        names = set(wheel.namelist())
        (entry_points,) = (wheel.read(name).decode() for name in names if name.endswith("entry_points.txt"))
    assert "runcast = runcast.cli.start:run" in entry_points
    assert {"runcast/examples/kmeans.csv", "runcast/migrations/env.py"} <= names
    expected = {name.removeprefix("app/") for name in files_in("app")} | {
        f"runcast/{name}" for name in files_in("migrations")
    }
    assert {name for name in names if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("lock", ["runtime", "dev"])
def test_the_lock_files_satisfy_pyproject(lock):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"] + project["dependency-groups"].get(lock, [])
    pins = [Requirement(line) for line in (ROOT / "requirements" / f"{lock}.txt").read_text().splitlines()]
    for requirement in map(Requirement, wanted):
        versions = [
            spec.version for pin in pins if pin.name == canonicalize_name(requirement.name) for spec in pin.specifier
        ]
        assert versions, f"{requirement} is not locked: run `make lock`"
        assert all(version in requirement.specifier for version in versions), f"{requirement} moved: run `make lock`"
