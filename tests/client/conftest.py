import uuid

import pytest

from runcast import Client
from tests.support.service import scaling_runs
from tests.support.waiting import free_port


@pytest.fixture
def client(local_service, monkeypatch):
    monkeypatch.setenv("RUNCAST_URL", local_service.url)
    monkeypatch.delenv("RUNCAST_API_KEY", raising=False)
    with Client() as client:
        yield client


@pytest.fixture
def name():
    return f"w-{uuid.uuid4().hex[:10]}"


@pytest.fixture
def away(monkeypatch):
    """The address of a service that is not there, with no pause between retries."""
    monkeypatch.setattr("runcast.client.transport._FIRST_PAUSE_S", 0)
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture(scope="session")
def trained(local_service):
    """An hour's work on one machine, which scales perfectly."""
    path = local_service.declare({"vms": "nodes"}, scaling_runs())
    local_service.train(path, "mlr")
    return path.rpartition("/")[2]
