"""Step 4: stepwise selection in both directions, worked on cross products so that a step costs nothing per point."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from runcast.common.arrays import Floats
from runcast.modeling.mlr.candidates import standardised
from runcast.modeling.mlr.sample import Sample
from runcast.modeling.mlr.terms import Term

# A column with less than this share of its variance unexplained adds nothing; a response with less is fitted exactly.
COLLINEAR = 1e-9


class Step(NamedTuple):
    action: str
    term: Term | None
    score: float


def select(sample: Sample, terms: Sequence[Term]) -> tuple[list[Term], list[Step]]:
    """The terms kept, in the order given, and the path to them from the empty model."""
    criterion = _Criterion(sample, terms)
    chosen: frozenset[Term] = frozenset()
    path = [Step("start", None, criterion.score(chosen))]
    # A machine type's offset would swallow its cores and memory, which types never run depend on. So it comes last.
    machine = sample.domain.dimensions.named("machine")
    sized = [term for term in terms if machine in term.dimensions and not sample.is_label(term)]
    stages = [[term for term in terms if term.factors != (machine,)], [term for term in terms if term not in sized]]
    for movable in stages if sized else [list(terms)]:
        while movable:
            scores = [criterion.score(chosen ^ {term}) for term in movable]
            if (lowest := min(scores)) > path[-1].score - 1e-6:
                break
            term = next(term for term, score in zip(movable, scores, strict=True) if score <= lowest + 1e-7)
            path.append(Step("remove" if term in chosen else "add", term, lowest))
            chosen ^= {term}
    return [term for term in terms if term in chosen], path


class _Criterion:
    """AIC or BIC of a set of terms, up to a constant: n log(RSS / n) + penalty × coefficients."""

    def __init__(self, sample: Sample, terms: Sequence[Term]) -> None:
        self._count = len(sample)
        self._options = sample.recipe.options
        self._numeric = {term: row for row, term in enumerate(term for term in terms if not sample.is_label(term))}
        blocks = [np.array([*map(sample.values, self._numeric), sample.response])]
        self._labels: dict[Term, range] = {}
        for term in filter(sample.is_label, terms):
            start = sum(map(len, blocks))
            blocks.append(sample.indicators(term).T)
            self._labels[term] = range(start, start + len(blocks[-1]))
        rows = standardised(np.concatenate(blocks))
        self._products = rows @ rows.T
        self._log_variance = math.log(max(sample.response.var(), 1e-300))
        self._net_of_labels: dict[frozenset[Term], tuple[Floats, int]] = {}

    def score(self, terms: frozenset[Term]) -> float:
        products, offsets = self._without(terms.intersection(self._labels))
        rows = sorted(self._numeric[term] for term in terms if term in self._numeric)
        residual, slopes = _partial_out(products, rows, [len(self._numeric)])
        count, size = self._count, 1 + offsets + slopes
        if size >= count:
            return math.inf
        penalty = 2.0 if self._options.criterion == "aic" else math.log(count)
        return count * (math.log(max(residual[0, 0], COLLINEAR)) + self._log_variance) + penalty * size

    def _without(self, labels: frozenset[Term]) -> tuple[Floats, int]:
        """The cross products of the numeric terms and the response, net of these labels' offsets."""
        if labels not in self._net_of_labels:
            rows = sorted(row for term in labels for row in self._labels[term])
            self._net_of_labels[labels] = _partial_out(self._products, rows, list(range(len(self._numeric) + 1)))
        return self._net_of_labels[labels]


def _partial_out(products: Floats, given: list[int], rest: list[int]) -> tuple[Floats, int]:
    """The cross products of `rest` after regressing them on `given`, and the rank of `given`."""
    remaining = products.take(rest, 0).take(rest, 1)
    if not given:
        return remaining, 0
    rows = products.take(given, 0)
    factor, pivots, rank, _ = dpstrf(rows.take(given, 1), tol=COLLINEAR, lower=True)
    # LAPACK holds only later pivots to the tolerance.
    if rank == 0 or factor[0, 0] ** 2 <= COLLINEAR:
        return remaining, 0
    explained, _ = dtrtrs(factor[:rank, :rank], rows.take(pivots[:rank] - 1, 0).take(rest, 1), lower=True)
    return remaining - explained.T @ explained, rank
