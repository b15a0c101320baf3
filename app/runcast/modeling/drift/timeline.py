"""Runs in time order, as a regression that allows for size and cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.modeling.dataset import Dataset

# A long history is searched in its latest runs, and in half as many spread over the rest.
LATEST_RUNS = 2000
# Measured values that are further apart than this, in logarithms, say nothing of each other's runtime.
_GAP = 0.2
_MAX_GROUPS = 48
# Prior standard deviations, in log runtime, of a group's level, of an exponent and of its change.
_LEVEL_SCALE, _SLOPE_SCALE, _CURVATURE_SCALE = 10.0, 1.0, 0.1


@dataclass(frozen=True)
class Timeline:
    """The `n` runs, successful or timed out, that have others to be compared with.

    Runs are in one group if they share their labels, and no gap in the measured values separates their numbers.
    """

    positions: Ints
    log_runtimes: Floats
    timed_out: Mask
    groups: Ints
    # (n, p), scaled so that each coefficient's prior is a standard normal.
    features: Floats

    @classmethod
    def of(cls, dataset: Dataset) -> "Timeline":
        positions = np.array([*dataset.positions, *(run.position for run in dataset.timed_out)], dtype=np.intp)
        runs = np.argsort(positions, kind="stable")
        older = runs[:-LATEST_RUNS]
        runs = np.append(older[:: 1 + 2 * len(older) // LATEST_RUNS], runs[-LATEST_RUNS:])
        succeeded = len(dataset.runtimes_s)
        configs = [
            dataset.configs[dataset.config_of_run[run]]
            if run < succeeded
            else dataset.timed_out[run - succeeded].config
            for run in runs.tolist()
        ]
        keys, numbers = [np.zeros(len(runs), dtype=np.intp)], []
        for name in dataset.dimensions.roles if configs else ():
            values = [config[name] for config in configs]
            if dataset.dimensions.is_label(name):
                keys.append(np.unique(values, return_inverse=True)[1])
            else:
                numbers.append(_scaled(np.array(values, dtype=np.float64)))
                # A setting that takes a few values was chosen, and each is a cluster of its own.
                chosen = dataset.dimensions.roles[name] != "size" and 4 * len(set(values)) <= len(values)
                keys.append(_bands(numbers[-1], 0 if chosen else _GAP))
        groups = np.unique(np.array(keys).T, axis=0, return_inverse=True)[1]
        kept = _in_telling_groups(groups, runs < succeeded)
        runs, groups = runs[kept], np.unique(groups[kept], return_inverse=True)[1]
        runtimes_s = np.append(dataset.runtimes_s, [run.runtime_s for run in dataset.timed_out])
        features = _features(groups, [values[kept] for values in numbers])
        return cls(positions[runs], np.log(runtimes_s[runs]), runs >= succeeded, groups, features)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def comparisons(self) -> int:
        """How many runs have an earlier one in their group."""
        return len(self) - len(np.unique(self.groups))


def _scaled(values: Floats) -> Floats:
    """Logarithms; or, for a parameter that reaches zero, shares of its range."""
    return np.log(values) if values.min() > 0 else values / (np.ptp(values) or 1)


def _bands(values: Floats, gap: float) -> Ints:
    ordered = np.sort(values)
    return np.searchsorted(ordered[1:][np.diff(ordered) > gap], values, side="right")


def _in_telling_groups(groups: Ints, succeeded: Mask) -> Mask:
    """Those of the largest groups that have a success and another run."""
    sizes = np.bincount(groups) * (np.bincount(groups, succeeded) > 0)
    largest = np.argsort(-sizes, kind="stable")[:_MAX_GROUPS]
    return np.isin(groups, largest[sizes[largest] > 1])


def _features(groups: Ints, numbers: Sequence[Floats]) -> Floats:
    members = (groups[:, None] == np.unique(groups)).astype(np.float64)
    columns = [_LEVEL_SCALE * members]
    for values in numbers:
        within = values - (values @ members / members.sum(axis=0))[groups]
        if np.abs(within).max(initial=0) > 1e-9:
            columns.append(np.column_stack([_SLOPE_SCALE * within, _CURVATURE_SCALE * within**2]))
    return np.hstack(columns)
