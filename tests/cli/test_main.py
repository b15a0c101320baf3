import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import typer

from app.cli.main import cli

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"
SLOW_TO_IMPORT = {"numpy", "scipy", "sqlalchemy", "fastapi", "dbos", "markdown_it"}


def commands(group, prefix="runcast"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


COMMANDS = dict(commands(typer.main.get_command(cli)))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_command_and_option(name):
    shared, *sections = re.split(r"^## (?=`)", MANUAL.read_text(), flags=re.MULTILINE)
    own = [section for section in sections if f"`{name}`" in section.partition("\n")[0]]
    assert own, f"docs/cli.md has no heading for `{name}`"
    options = {flag for parameter in COMMANDS[name].params for flag in parameter.opts if flag.startswith("--")}
    assert options - set(re.findall(r"--[a-z-]+", shared + own[0])) == set()


def packages_imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "app", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-500:]
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in packages
    return packages


def test_help_imports_nothing_slow():
    assert packages_imported_by("--help") & SLOW_TO_IMPORT == set()


def test_predict_imports_nothing_slow(sqlite_service, trained):
    arguments = ("predict", trained, "vms=2", "input=200", "engine=3.1", "--url", sqlite_service.url)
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
