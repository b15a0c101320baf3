"""Builds data sets, and trains and asks models as the service does: through JSON."""

import json
from itertools import product

import numpy as np

from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.kinds import fit, options_type
from runcast.modeling.predictor import FORMAT, Predictor
from runcast.modeling.training import train


def dataset_of(roles, measured, machines=None, timed_out=()):
    """From pairs of a configuration and a runtime."""
    dimensions = Dimensions.declare(roles, {})

    def runs(pairs, prefix):
        return [Run(dimensions.check(config), runtime, f"{prefix}-{n}") for n, (config, runtime) in enumerate(pairs)]

    return Dataset.of(dimensions, runs(measured, "run"), machines, timed_out=runs(timed_out, "stopped"))


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def measure(configs, runtime, noise=0.03, repeats=1, seed=0):
    random = np.random.default_rng(seed)
    return [(config, runtime(**config) * random.lognormal(0, noise)) for config in configs for _ in range(repeats)]


class Version:
    def __init__(self, dataset, kind="mlr", catalogue=None, **options):
        (candidate,) = train(dataset, kind, options, seed=0).candidates
        self._open(candidate.document, candidate.diagnostics, catalogue)

    def _open(self, document, diagnostics, catalogue):
        self.document, self.diagnostics = json.loads(json.dumps([document, diagnostics], allow_nan=False))
        self.predictor = Predictor.open(self.document, catalogue)

    def points(self, *configs):
        domain = self.predictor.domain
        return domain.encode([domain.dimensions.check(config) for config in configs], pool_unseen=True)

    def bounds(self, *configs, level=0.95):
        return self.predictor.model.forecast(self.points(*configs)).bounds(level)

    def holds(self, runtime_s, **config):
        bounds = self.bounds(config)
        return bounds.prediction_low_s[0] <= runtime_s <= bounds.prediction_high_s[0]

    def extrapolated(self, **config):
        return self.predictor.domain.extrapolated(self.points(config))[0]

    def runtime(self, **config):
        return self.bounds(config).runtime_s[0]

    def width(self, **config):
        bounds = self.bounds(config)
        return bounds.prediction_high_s[0] / bounds.prediction_low_s[0]

    def predictions(self, configs):
        return [
            {
                "runtime_s": runtime,
                "confidence_interval": {"low_s": typical_low, "high_s": typical_high},
                "prediction_interval": {"low_s": low, "high_s": high},
            }
            for runtime, typical_low, typical_high, low, high, _ in zip(*self.bounds(*configs), strict=True)
        ]


class Unscored(Version):
    """One fit, without the seven more that held-out scores take."""

    def __init__(self, dataset, kind="gp", catalogue=None):
        fitted = fit(kind, dataset, options_type(kind)(), seed=0)
        document = {"format": FORMAT, "kind": kind, "domain": dataset.domain.to_json(), "parameters": fitted.parameters}
        self._open(document, fitted.diagnose(), catalogue)
