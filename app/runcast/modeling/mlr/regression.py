"""Step 7: ordinary least squares on the chosen terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from runcast.common.arrays import Floats
from runcast.common.errors import CannotTrain, quote
from runcast.modeling.mlr.sample import Sample
from runcast.modeling.mlr.stepwise import COLLINEAR
from runcast.modeling.mlr.terms import Term


@dataclass(frozen=True)
class Regression:
    """Fitted on a well-conditioned `design` of full rank. `readout` turns its coefficients into those of the formula:
    the intercept at the terms' means, then each numeric term, then each label."""

    sample: Sample
    numeric: list[Term]
    # A dimension and a label for each offset.
    labels: list[tuple[str, str]]
    means: Floats
    design: Floats
    readout: Floats
    solution: Floats
    # Times its transpose, the covariance of `solution` at a residual variance of one.
    root: Floats

    @classmethod
    def fit(cls, sample: Sample, terms: Sequence[Term]) -> "Regression":
        numeric = [term for term in terms if not sample.is_label(term)]
        labelled = [term for term in terms if sample.is_label(term)]
        _require_points(sample, 1 + len(numeric))
        values = np.array([sample.values(term) for term in numeric]).reshape(len(numeric), len(sample)).T
        means, scales = values.mean(axis=0), values.std(axis=0)
        slopes = np.column_stack([np.ones(len(sample)), (values - means) / scales])
        offsets, contrasts = _offset_columns(sample, labelled, _independent_basis(slopes, numeric))
        design = np.column_stack([slopes, offsets])
        _require_points(sample, design.shape[1])
        readout = np.zeros((slopes.shape[1] + len(contrasts), design.shape[1]))
        readout[: slopes.shape[1], : slopes.shape[1]] = np.diag([1.0, *(1 / scales)])
        readout[slopes.shape[1] :, slopes.shape[1] :] = contrasts
        return cls(sample, numeric, _labels(sample, labelled), means, design, readout, *_solve(design, sample.response))

    @property
    def coefficients(self) -> Floats:
        return self.readout @ self.solution

    @property
    def fitted(self) -> Floats:
        return self.design @ self.solution

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.design) - len(self.solution)

    @property
    def residual_variance(self) -> float:
        return float(np.square(self.sample.response - self.fitted).sum() / self.degrees_of_freedom)


def _solve(design: Floats, response: Floats) -> tuple[Floats, Floats]:
    size = design.shape[1]
    triangle = np.asarray(np.linalg.qr(np.column_stack([design, response]), mode="r"))
    root = solve_triangular(triangle[:size, :size], np.eye(size))
    return root @ triangle[:size, size], root


def _independent_basis(slopes: Floats, terms: Sequence[Term]) -> Floats:
    basis, triangle = np.linalg.qr(slopes)
    for term, length in zip(terms, np.diag(triangle)[1:], strict=True):
        # Far below what the search lets in, so that only terms given by the user are refused.
        if length**2 < 1e-6 * COLLINEAR * len(slopes):
            raise CannotTrain(
                f"In these runs the term {quote(str(term))} follows from those before it. "
                "Leave it out, or measure configurations that vary its dimensions on their own."
            )
    return basis


def _offset_columns(sample: Sample, terms: Sequence[Term], basis: Floats) -> tuple[Floats, Floats]:
    """Columns for what labels explain beyond the numeric terms, and how each label's offset follows from them.

    Of all equally good fits this gives the smallest offsets, so an offset of zero is the pooled answer.
    """
    if not terms:
        return np.empty((len(sample), 0)), np.empty((0, 0))
    indicators = np.column_stack([sample.indicators(term) for term in terms])
    explained = basis.T @ indicators
    variances, directions = np.linalg.eigh(indicators.T @ indicators - explained.T @ explained)
    contrasts = directions[:, variances > COLLINEAR * len(sample)]
    return indicators @ contrasts, contrasts


def _labels(sample: Sample, terms: Sequence[Term]) -> list[tuple[str, str]]:
    names = [term.factors[0] for term in terms]
    return [(name, sample.domain.labels[name][code]) for name in names for code in sample.fitted_labels[name]]


def _require_points(sample: Sample, coefficients: int) -> None:
    if (missing := coefficients + 1 - len(sample)) > 0:
        raise CannotTrain(
            f"These terms need {coefficients + 1} distinct configurations, and there are {len(sample)}. "
            f"Measure {missing} more, or give fewer terms."
        )
