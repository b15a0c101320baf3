"""Builds data sets, and trains and asks models as the service does: through JSON."""

import json
from itertools import product

import numpy as np

from app.modeling.dataset import Dataset, Run
from app.modeling.dimensions import Dimensions
from app.modeling.predictor import Predictor
from app.modeling.training import train


def dataset_of(roles, measured, machines=None):
    """From pairs of a configuration and a runtime."""
    dimensions = Dimensions.declare(roles, {})
    runs = [Run(dimensions.check(config), runtime, f"run-{n}") for n, (config, runtime) in enumerate(measured)]
    return Dataset.of(dimensions, runs, machines)


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def measure(configs, runtime, noise=0.03, repeats=1, seed=0):
    random = np.random.default_rng(seed)
    return [(config, runtime(**config) * random.lognormal(0, noise)) for config in configs for _ in range(repeats)]


class Version:
    def __init__(self, dataset, kind="mlr", catalogue=None, **options):
        (candidate,) = train(dataset, kind, options, seed=0).candidates
        stored = json.dumps([candidate.document, candidate.diagnostics], allow_nan=False)
        self.document, self.diagnostics = json.loads(stored)
        self.predictor = Predictor.open(self.document, catalogue)

    def bounds(self, *configs, level=0.95):
        domain = self.predictor.domain
        points = domain.encode([domain.dimensions.check(config) for config in configs], pool_unseen=True)
        return self.predictor.model.forecast(points).bounds(level)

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
