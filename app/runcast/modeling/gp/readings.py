"""One reading for each configuration: the median of its log runtimes, or a lower bound on that."""

from dataclasses import dataclass, fields, replace

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.modeling.dataset import Dataset

# A run counts towards the scatter as if it lay no more than this many deviations out.
_WILD = 3.0
_USUAL_SQUARE = 0.05**2
# A configuration's own scatter is weighed against the pooled one as if that came from this many repeats.
_POOLED_REPEATS = 4


@dataclass(frozen=True)
class Readings:
    """Arrays are (m,)."""

    logs: Floats
    runs: Ints
    # Where timed-out runs hide the median, which is then at least `logs`.
    bounded: Mask
    # Where the reading stands even if its neighbours disagree: several runs bear it out, or most timed out.
    confirmed: Mask
    # Squares about the median, summed.
    scatter: Floats
    # The reading's variance over that of an average run.
    shares: Floats

    def __getitem__(self, rows: Ints) -> "Readings":
        return Readings(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def repeats(self) -> int:
        return int((self.runs - 1).sum())


def with_timeouts(dataset: Dataset) -> tuple[Dataset, Mask]:
    """Appends the timed-out runs at their bounds, and any configurations that only they have; says which they are.

    A run stopped before its configuration's median says next to nothing, and is left out.
    """
    keys = {tuple(config.values()): row for row, config in enumerate(dataset.configs)} if dataset.timed_out else {}
    configs, rows, stopped = list(dataset.configs), [], []
    for run in dataset.timed_out:
        row = keys.setdefault(tuple(run.config.values()), len(configs))
        if row == len(configs):
            configs.append(run.config)
        if row >= len(dataset.configs) or run.runtime_s >= dataset.medians_s[row]:
            rows.append(row)
            stopped.append(run)
    merged = replace(
        dataset,
        configs=configs,
        config_of_run=np.append(dataset.config_of_run, rows).astype(np.intp),
        runtimes_s=np.append(dataset.runtimes_s, [run.runtime_s for run in stopped]),
        run_ids=[*dataset.run_ids, *(run.id for run in stopped)],
    )
    return merged, np.arange(len(merged.runtimes_s)) >= len(dataset.runtimes_s)


def read(runs: Dataset, stopped: Mask) -> Readings:
    """From what `with_timeouts` gives."""
    rows, counts, logs = runs.config_of_run, runs.counts, np.log(runs.runtimes_s)
    timeouts = np.bincount(rows[stopped], minlength=len(counts))
    medians = replace(runs, runtimes_s=logs).medians_s
    # Where no run ended, the longest wait says most.
    unended = timeouts == counts
    np.maximum.at(medians, rows[unended[rows]], logs[unended[rows]])
    squares = np.square(logs - medians[rows]) * ~unended[rows]
    limit = _wild_square(squares, int((counts - 1)[~unended].sum()))
    scatter = np.bincount(rows, np.minimum(squares, limit))
    # Of two runs that are wildly apart the faster is read alone, and the curve then judges it.
    apart = np.bincount(rows, squares) / 2
    split = (counts == 2) & (apart > max(limit, (np.log(2) / 2) ** 2))
    np.minimum.at(medians, rows[split[rows]], logs[split[rows]])
    sizes, scatter = np.where(unended | split, 1, counts), scatter * ~split
    confirmed = (counts > 2) | ((counts == 2) & (apart <= limit) & (timeouts == 0)) | (2 * timeouts > counts)
    return Readings(medians, sizes, (2 * timeouts >= counts) & ~split, confirmed, scatter, _shares(sizes, scatter))


def _wild_square(squares: Floats, repeats: int) -> float:
    """The squared distance from its median past which a run is wild. A few wild ones cannot raise it far."""
    start = pooled = 4 * float(np.median(np.append(squares[squares > 0], [_USUAL_SQUARE] * 3)))
    for _ in range(4):
        pooled = (np.minimum(squares, _WILD**2 * pooled).sum() + 2 * _WILD**2 * start) / (repeats + 2 * _WILD**2)
    return _WILD**2 * pooled


def _shares(sizes: Ints, scatter: Floats) -> Floats:
    pooled = max(scatter.sum() / max((sizes - 1).sum(), 1), 1e-12)
    own = (_POOLED_REPEATS + scatter / pooled) / (_POOLED_REPEATS + sizes - 1)
    # A median of three or more is somewhat noisier than their mean.
    return np.asarray(own * np.where(sizes > 2, 1.3, 1.0) / sizes)
