"""schemathesis, against the OpenAPI document of a running service."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from runcast.services.auth import create_key
from runcast.store.database import Database
from tests.support.service import Service, expect, scaling_runs

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Most requests go to a workload with a model, so that they get past the 404.
CONFIGURATION = """
[parameters]
"path.name" = "fuzzed"
"path.version" = 1
"query.wait" = 0
"""


# Its thousands of requests take over a minute on an idle machine.
@pytest.mark.timeout(900)
def test_no_request_gets_a_500_or_an_answer_outside_the_schema(postgres_url, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    with Service(postgres_url) as service, closing(Database(postgres_url)) as db:
        path = "/v1/workloads/fuzzed"
        expect(service.client.put(path, json={"dimensions": {"vms": "nodes"}, "defaults": {"vms": 2}}))
        expect(service.client.post(f"{path}/runs", json=scaling_runs()), 201)
        service.train(path)
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
        command += ["--checks", CHECKS, "--seed", "1", "--max-examples", "15", "--phases", "examples,coverage,fuzzing"]
        command += ["--exclude-operation-id", "delete_workload", "--no-color"]
        command += ["--header", f"Authorization: Bearer {create_key(db, 'fuzzer', 'admin')}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert "Authentication failed" not in result.stdout
