"""Load from wrk, and what it cost the server."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

_SCRIPT = Path(__file__).with_name("predictions.lua")


@dataclass(frozen=True)
class Load:
    per_second: float
    cpu_s: float
    p99_s: float


def load(url: str, server: int, headers: Mapping[str, str], seconds: int = 3, connections: int = 16) -> Load:
    """`cpu_s` is per request, in the process `server`."""
    command = ["wrk", "--threads", "1", "--connections", str(connections), "--duration", str(seconds)]
    command += ["--script", str(_SCRIPT), *(f"--header={name}: {value}" for name, value in headers.items()), url]
    process = psutil.Process(server)
    before = sum(process.cpu_times()[:2])
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu_s = sum(process.cpu_times()[:2]) - before
    requests, failures, duration_us, p99_us = map(float, report.splitlines()[-1].split())
    if failures:
        raise RuntimeError(f"Requests failed:\n{report}")
    return Load(requests / duration_us * 1e6, cpu_s / requests, p99_us / 1e6)
