"""A profile placed among a workload's configurations, and what the simulator makes of it elsewhere."""

from collections.abc import Callable, Hashable
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np
import orjson

from runcast.common.arrays import Floats
from runcast.modeling.dataset import Profiled
from runcast.modeling.domain import Domain
from runcast.modeling.svr.features import CORES_PER_SIZE, resource_logs
from runcast.simulation.profile import Profile
from runcast.simulation.scaling import Scaling, scaling
from runcast.simulation.simulator import MAX_SLOTS, STAGE_EFFORT, simulate

T = TypeVar("T")

# The paper's.
_PRECISION = 0.1
# A stage or a job that takes no time at all still has a logarithm.
SHORTEST_S = 1e-6
# Every fold of a training, and the next training, would simulate the same profiles again.
_REMEMBERED = 2000
_results: dict[Hashable, Any] = {}


class Simulated:
    """Slots follow total cores, and task counts follow size. Twice the tasks on twice the slots take as long, so
    both come down to one number: log cores per size."""

    def __init__(self, profiled: Profiled, domain: Domain, usual: list[float]) -> None:
        self.config, self._document = profiled.config, profiled.profile
        self.point = domain.encode([profiled.config], pool_unseen=True)
        self.logs: Floats = resource_logs(self.point, usual)[0]
        self.at_one_slot = float(self.logs[CORES_PER_SIZE] - np.log(self._document["slots"]))

    @property
    def effort(self) -> int:
        return sum(stage["tasks"] + STAGE_EFFORT for stage in self._document["stages"])

    @property
    def own_runtime_s(self) -> float:
        """On the slots that it was profiled with."""
        return self.runtime_s(self.logs[CORES_PER_SIZE])

    def scaling(self) -> Scaling:
        return self._remembered("scaling", scaling)

    def curve_s(self, logs: Floats) -> Floats:
        """Read off the scaling curve, for each row of resource features."""
        return self.scaling().runtime_s(np.exp(logs[:, CORES_PER_SIZE] - self.at_one_slot))

    def runtime_s(self, cores_per_size: float) -> float:
        """Simulated on the nearest whole number of slots."""
        share = float(np.exp(cores_per_size - self.at_one_slot))
        slots = min(max(round(share), 1), MAX_SLOTS)
        runtime_s = self._remembered(slots, lambda job: simulate(job, [slots], precision=_PRECISION)[0].runtime_s)
        return max(runtime_s, SHORTEST_S) / min(share, 1)

    def _remembered(self, question: Hashable, answer: Callable[[Profile], T]) -> T:
        key = blake2b(orjson.dumps(self._document)).digest(), question
        if (result := _results.get(key)) is None:
            if len(_results) >= _REMEMBERED:
                _results.clear()
            result = _results[key] = answer(Profile.model_validate(self._document))
        return result
