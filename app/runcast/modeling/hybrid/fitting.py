"""Fits `hybrid`."""

from collections.abc import Callable
from functools import partial

from runcast.common.arrays import Floats
from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Dataset
from runcast.modeling.hybrid.calibration import (
    DEFAULT_RUN_WEIGHT,
    OwnSimulations,
    merged,
    simulated_curve,
    simulated_only,
)
from runcast.modeling.hybrid.diagnostics import diagnose
from runcast.modeling.hybrid.options import Options
from runcast.modeling.hybrid.published import nearest_s, seeded
from runcast.modeling.hybrid.simulated import SHORTEST_S, Simulated
from runcast.modeling.kinds import Fit
from runcast.modeling.svr.correction import correct
from runcast.modeling.svr.features import resource_logs, usual_resources
from runcast.modeling.svr.published.fitting import follow_paper
from runcast.modeling.svr.published.rounds import Sources


def fit(dataset: Dataset, options: Options, seed: int) -> Fit:
    profiles = dataset.profiles or ([dataset.described] if dataset.described else [])
    if not profiles:
        raise CannotTrain(
            "hybrid needs a job profile, and this workload has none. Import a Spark or Hadoop log, post a run with "
            "a `profile`, or describe the job with `PUT /v1/workloads/NAME/profile`."
        )
    domain = dataset.domain
    points = dataset.points if dataset.configs else domain.encode([profiles[-1].config])
    usual = usual_resources(points)
    in_use = Simulated(profiles[-1], domain, usual)
    if in_use.own_runtime_s <= SHORTEST_S:
        raise CannotTrain("The job profile's tasks take no time, so it says nothing of scaling. Supply another.")
    simulate: Callable[[Floats], Floats]
    if options.published:
        every = [Simulated(profiled, domain, usual) for profiled in profiles]
        sources = seeded(Sources.of(dataset, usual), resource_logs(points, usual), every, options)
        learnt, simulate = follow_paper(sources, options, seed), partial(nearest_s, every)
    else:
        own = OwnSimulations.of(dataset, usual)
        curve, run_weight = simulated_curve(in_use, points, usual, own.bias), options.run_weight or DEFAULT_RUN_WEIGHT
        knowledge = merged(dataset, own, run_weight) if dataset.configs else simulated_only(in_use)
        learnt, simulate = correct(dataset, knowledge, curve, usual, options, seed), in_use.curve_s
    parameters = {**learnt.parameters, "uncalibrated": not dataset.configs}
    return Fit(parameters, partial(diagnose, dataset, learnt, in_use, usual, simulate))
