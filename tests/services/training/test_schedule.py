from datetime import UTC, datetime, timedelta

import pytest

from runcast.services.training.schedule import is_due
from runcast.store.tables import Workload

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("new_runs", "wanted", "first_s", "last_s", "due"),
    [
        pytest.param(50, False, 5, 3, True, id="a twentieth, after a pause"),
        pytest.param(50, False, 5, 0, False, id="a twentieth, still arriving"),
        pytest.param(50, False, 31, 0, True, id="a twentieth from a harness that never pauses"),
        pytest.param(1, False, 600, 600, False, id="one run among a thousand"),
        pytest.param(1, False, 3600, 0, True, id="one run, an hour on"),
        pytest.param(0, True, 3, 3, True, id="an exclusion or drift"),
    ],
)
def test_when_automatic_training_starts(new_runs, wanted, first_s, last_s, due):
    workload = Workload(
        auto_train=True,
        run_count=1000,
        untrained_runs=new_runs,
        retrain_wanted=wanted,
        first_change_at=NOW - timedelta(seconds=first_s),
        last_change_at=NOW - timedelta(seconds=last_s),
    )
    assert is_due(workload, NOW, pause_s=2) == due
    workload.auto_train = False
    assert not is_due(workload, NOW, pause_s=2)
