"""Section 4.2: the pair of thresholds that best predicts the largest cluster when its runs are hidden."""

from itertools import product
from typing import Any

import numpy as np

from runcast.common.errors import CannotTrain
from runcast.modeling.svr.model import published_seconds
from runcast.modeling.svr.options import Options
from runcast.modeling.svr.published.rounds import Algorithm, Sources

PAIRS = [(iteration / 100, stop / 100) for iteration, stop in product(range(25, 42), range(10, 31))]


def search_thresholds(sources: Sources, options: Options, seed: int) -> dict[str, Any]:
    if not len(sources.log_cores) or np.ptp(sources.log_cores) < 1e-9:
        raise CannotTrain(
            "The threshold search hides the largest cluster, so it needs runs at two or more numbers of cores. "
            "Measure another, or leave out search_thresholds."
        )
    shown, largest = sources.without_largest(), sources.log_cores.max(keepdims=True)
    hidden_s = sources.dataset.means_s[sources.log_cores >= largest - 1e-9]
    errors = np.zeros(len(PAIRS))
    # Other seeds than the one that then trains, as in the paper.
    for other_seed in range(seed + 1, seed + 1 + options.search_seeds):
        algorithm = Algorithm(shown, options, other_seed)
        for position, pair in enumerate(PAIRS):
            model = algorithm.run(*pair).model
            errors[position] += np.abs(published_seconds(model.scaling, model.function, largest) / hidden_s - 1).mean()
    iteration, stop = PAIRS[errors.argmin()]
    return {"iteration": iteration, "stop": stop, "search_error": float(errors.min()) / options.search_seeds}
