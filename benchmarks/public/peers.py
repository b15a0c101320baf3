"""Other predictors. Each gives the runtimes of a case's hidden configurations."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import Ridge

from benchmarks.public.cases import Case
from runcast.common.arrays import Floats
from runcast.modeling.domain import Domain
from runcast.modeling.points import Points


def features(domain: Domain, points: Points) -> Floats:
    """Log resources and parameters, and an indicator for each label."""
    columns = [np.nan_to_num(np.log(points.resources))]
    for name, values in zip(domain.names, points.values.T, strict=True):
        if name in domain.labels:
            columns.append(np.equal.outer(values, np.arange(len(domain.labels[name]))))
        elif domain.dimensions.roles[name] == "parameter":
            columns.append(np.log(values[:, None]))
    return np.hstack(columns)


def ernest(case: Case) -> Floats:
    """Venkataraman et al., NSDI 2016: non-negative least squares on 1, size/cores, log cores and cores."""

    def terms(points: Points) -> Floats:
        cores = points.nodes * np.nan_to_num(points.cores, nan=1)
        return np.column_stack(
            [np.ones(len(points)), points.size / case.shown.points.size.max() / cores, np.log(cores), cores]
        )

    return terms(case.asked).dot(nnls(terms(case.shown.points), case.shown.medians_s)[0])


def _on_logs(make: Callable[[], object]) -> Callable[[Case], Floats]:
    def predict(case: Case) -> Floats:
        shown, asked = (features(case.shown.domain, points) for points in (case.shown.points, case.asked))
        with warnings.catch_warnings(action="ignore"):
            return np.exp(make().fit(shown, np.log(case.shown.medians_s)).predict(asked))

    return predict


PEERS = {
    "Ernest": ernest,
    "power law": _on_logs(lambda: Ridge(alpha=1e-3)),
    "boosting": _on_logs(lambda: GradientBoostingRegressor(n_estimators=300, random_state=0)),
    "Matérn": _on_logs(
        lambda: GaussianProcessRegressor(ConstantKernel() * Matern(nu=2.5) + WhiteKernel(0.01), normalize_y=True)
    ),
}
