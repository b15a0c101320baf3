"""Line 2 of the paper's algorithm: one simulated point for each configuration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runcast.common.arrays import Floats
from runcast.common.errors import CannotTrain
from runcast.modeling.hybrid.options import Options
from runcast.modeling.hybrid.simulated import Simulated
from runcast.modeling.svr.features import CORES_PER_SIZE, SIZE, TOTAL_CORES
from runcast.modeling.svr.published.rounds import Sources
from runcast.simulation.simulator import MAX_EFFORT

# Unless told which, it also simulates this far below the smallest cluster and above the largest.
_BEYOND = np.log([1.5, 2])


def seeded(sources: Sources, logs: Floats, profiles: Sequence[Simulated], options: Options) -> Sources:
    """`logs` are the resource features of the measured configurations, or of the described one."""
    if options.simulated_cores is None:
        others = np.concatenate((logs[:, TOTAL_CORES].min() - _BEYOND, logs[:, TOTAL_CORES].max() + _BEYOND))
    else:
        asked = np.unique(np.log(options.simulated_cores))
        others = asked[~np.isclose(asked[:, None], logs[:, TOTAL_CORES], rtol=0).any(axis=1)]
    unmeasured = np.tile(profiles[-1].logs, (len(others), 1))
    unmeasured[:, TOTAL_CORES], unmeasured[:, CORES_PER_SIZE] = others, others - unmeasured[:, SIZE]
    every = np.concatenate((logs, unmeasured))
    if len(every) * max(each.effort for each in profiles) > MAX_EFFORT:
        raise CannotTrain(
            f"The published algorithm would simulate this job on {len(every)} configurations, which is over the "
            f"limit of {MAX_EFFORT:,} tasks. Train without published."
        )
    simulated_s, run_weight = nearest_s(profiles, every), options.run_weight or 1
    return replace(sources, simulated_log_cores=every[:, TOTAL_CORES], simulated_s=simulated_s, run_weight=run_weight)


def nearest_s(profiles: Sequence[Simulated], logs: Floats) -> Floats:
    """Simulates each configuration from the profile taken nearest to it, the newest among equals."""
    newest_first = profiles[::-1]
    places = np.array([each.logs[[TOTAL_CORES, SIZE]] for each in newest_first])
    nearest = np.abs(logs[:, None, [TOTAL_CORES, SIZE]] - places).sum(axis=2).argmin(axis=1)
    return np.array(
        [newest_first[which].runtime_s(at) for which, at in zip(nearest, logs[:, CORES_PER_SIZE], strict=True)]
    )
