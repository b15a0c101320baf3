"""The table of model kinds, and what each must provide.

A kind is a package of three modules, so that serving never imports what fitting needs:

- `options.Options`, a `KindOptions`;
- `model.load(parameters, domain) -> Model`, on NumPy and scipy.special alone;
- `fitting.fit(dataset, options, seed) -> Fit`, which raises `CannotTrain` where the kind does not apply.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict

from runcast.modeling.dataset import Dataset
from runcast.modeling.domain import Domain
from runcast.modeling.forecast import Forecast
from runcast.modeling.points import Points

AUTO = "auto"

# `auto` serves the first that applies, unless another clearly beats it.
KINDS = {
    "gp": "runcast.modeling.gp",
    "mlr": "runcast.modeling.mlr",
    "hybrid": "runcast.modeling.hybrid",
    "svr": "runcast.modeling.svr",
}


class KindOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Model(Protocol):
    def forecast(self, points: Points) -> Forecast:
        """Answers for any points of its domain, never-run machine types and `UNSEEN` labels included."""


@dataclass(frozen=True)
class Fit:
    """Both parts are JSON, with no NaN or infinity. Diagnostics are made on demand: held-out folds need none."""

    parameters: dict[str, Any]
    diagnose: Callable[[], dict[str, Any]]


def options_type(kind: str) -> type[KindOptions]:
    options: type[KindOptions] = KindOptions if kind == AUTO else import_module(f"{KINDS[kind]}.options").Options
    return options


def load_model(kind: str, parameters: Mapping[str, Any], domain: Domain) -> Model:
    model: Model = import_module(f"{KINDS[kind]}.model").load(parameters, domain)
    return model


def fit(kind: str, dataset: Dataset, options: KindOptions, seed: int) -> Fit:
    fitted: Fit = import_module(f"{KINDS[kind]}.fitting").fit(dataset, options, seed)
    return fitted


def fit_model(kind: str, dataset: Dataset, options: KindOptions, seed: int) -> Model:
    """For a fit that is asked and thrown away."""
    return load_model(kind, fit(kind, dataset, options, seed).parameters, dataset.domain)


def import_fitting() -> None:
    """Pays for the heavy imports ahead of the first training."""
    for package in KINDS.values():
        import_module(f"{package}.fitting")
