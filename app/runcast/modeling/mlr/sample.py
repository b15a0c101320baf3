"""Step 1: the points that a regression is fitted on, each the average of some runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.dataset import Dataset
from runcast.modeling.domain import Domain
from runcast.modeling.mlr.recipe import Recipe
from runcast.modeling.mlr.terms import TRANSFORMS, Term
from runcast.modeling.mlr.variables import SIZE_COLUMNS, variable_roles, variable_rows
from runcast.modeling.points import Points

# Labels with an offset of their own, over all dimensions, and cells in their indicator matrix.
MAX_LABELS = 400
_MAX_LABEL_CELLS = 5_000_000
_MAX_SPLIT_POINTS = 2_000


@dataclass(frozen=True)
class Sample:
    """`groups` has one entry per point. Of its configurations, only the `dimensions` still mean anything."""

    recipe: Recipe
    domain: Domain
    dimensions: Sequence[str]
    groups: Dataset
    points: Points

    @classmethod
    def of(cls, dataset: Dataset, recipe: Recipe) -> "Sample":
        sample = cls(recipe, dataset.domain, dataset.domain.names, dataset, dataset.points)
        return sample._split() if sample._has_a_label_per_point() else sample

    def __len__(self) -> int:
        return len(self.points)

    def averaged_over(self, dropped: Sequence[str]) -> "Sample":
        """Merges the points that differ in `dropped` alone."""
        kept = [name for name in self.dimensions if name not in dropped]
        values = self.points.values[:, [self.domain.names.index(name) for name in kept]]
        _, firsts, merged = np.unique(values, axis=0, return_index=True, return_inverse=True)
        return replace(self._regrouped(firsts, merged.ravel()[self.groups.config_of_run]), dimensions=kept)

    @property
    def runtimes_s(self) -> Floats:
        return self.groups.means_s if self.recipe.options.published else self.groups.medians_s

    @cached_property
    def response(self) -> Floats:
        return self.as_response(self.runtimes_s)

    def as_response(self, seconds: Floats) -> Floats:
        return np.log(seconds) if self.recipe.response == "log" else seconds

    @cached_property
    def usual_size(self) -> Floats | None:
        """The geometric mean of the known cores and memory."""
        if self.domain.dimensions.named("machine") is None:
            return None
        logs = np.ma.masked_invalid(np.log(self.points.resources[:, SIZE_COLUMNS]))
        return np.asarray(np.exp(np.ma.filled(logs.mean(axis=0), 0.0)))

    @cached_property
    def variables(self) -> dict[str, Floats]:
        rows = variable_rows(self.points, self.usual_size)
        return dict(zip(variable_roles(self.domain.dimensions), rows, strict=False))

    def is_label(self, term: Term) -> bool:
        return term.factors[0] in self.domain.measured_labels

    @np.errstate(all="ignore")
    def values(self, term: Term) -> Floats:
        """(n,) a numeric term at each point."""
        return TRANSFORMS[term.transform](np.prod([self.variables[name] for name in term.factors], axis=0))

    @cached_property
    def fitted_labels(self) -> dict[str, Ints]:
        """The codes that can get an offset: all but the least measured, where there are too many."""
        counts = {
            name: np.bincount(self.variables[name].astype(np.intp))
            for name in self.dimensions
            if name in self.domain.measured_labels
        }
        room = min(MAX_LABELS, _MAX_LABEL_CELLS // len(self))
        codes = {}
        for done, name in enumerate(sorted(counts, key=lambda name: len(counts[name]))):
            codes[name] = np.sort(np.argsort(-counts[name], kind="stable")[: room // (len(counts) - done)])
            room -= len(codes[name])
        return codes

    def indicators(self, term: Term) -> Floats:
        """(n, labels) a label term: one where the point has that label."""
        name = term.factors[0]
        indicators: Floats = np.equal.outer(self.variables[name], self.fitted_labels[name]).astype(np.float64)
        return indicators

    def _has_a_label_per_point(self) -> bool:
        """Then averages leave nothing to estimate the error from, but repeated runs do."""
        counts = [len(labels) for labels in self.domain.measured_labels.values()]
        return not self.dimensions or (len(self) in counts and 1 < len(self) <= MAX_LABELS)

    def _split(self) -> "Sample":
        """Makes each run a point or, where they are very many, deals them into batches."""
        groups, batches = self.groups, _MAX_SPLIT_POINTS // len(self)
        ranks = np.argsort(np.lexsort((groups.runtimes_s, groups.config_of_run)))
        # Neighbours in runtime share a batch, so that the batches scatter as the runs do.
        starts = np.cumsum(groups.counts) - groups.counts
        batch = (ranks - starts[groups.config_of_run]) * batches // groups.counts[groups.config_of_run]
        keys, point_of_run = np.unique(groups.config_of_run * batches + batch, return_inverse=True)
        return self._regrouped(keys // batches, point_of_run)

    def _regrouped(self, sources: Ints, point_of_run: Ints) -> "Sample":
        configs = [self.groups.configs[source] for source in sources.tolist()]
        groups = replace(self.groups, configs=configs, config_of_run=point_of_run)
        return replace(self, groups=groups, points=self.points[sources])
