"""The yardstick: what FastAPI costs for doing nothing."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from fastapi import FastAPI

from tests.support.waiting import eventually, free_port

app = FastAPI()


@app.get("/")
async def nothing() -> dict[str, str]:
    return {}


@contextmanager
def empty_server() -> Iterator[tuple[str, int]]:
    """Its address and process id, under the options that `runcast serve` gives uvicorn."""
    port = free_port()
    options = ["--port", str(port), "--no-access-log", "--no-server-header", "--log-level", "warning"]
    with subprocess.Popen([sys.executable, "-m", "uvicorn", f"{__name__}:app", *options]) as server:
        try:
            eventually(lambda: _answers(f"http://127.0.0.1:{port}/"))
            yield f"http://127.0.0.1:{port}/", server.pid
        finally:
            server.terminate()


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
