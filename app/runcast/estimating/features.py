"""From the evidence on some jobs to the network's inputs, and the runtimes that it chooses among.

Every input is a likeness, an age or a ratio. None says which site, user or name it is.
Arrays are indexed by feature, job and neighbour, and runtimes are logarithms of seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runcast.common.arrays import Floats, Mask
from runcast.estimating import records as r
from runcast.estimating.history import Evidence

Singles = NDArray[np.float32]

NEIGHBOUR_FEATURES, JOB_FEATURES = 32, 27
# A neighbour offers its own runtime, that scaled to the new job's input or request, and about twice as much.
OFFERS = 3
_LONGEST = np.log(1e8)

# Runtimes that no neighbour need have had: multiples of the likest job's, of the longest among like jobs, of the
# request, of the age of the oldest like job in flight, and of a second.
_MULTIPLES = (
    (0.1, 0.4, 0.8, 1.1, 1.3, 1.8, 3, 6, 15),
    (1.05, 1.15, 1.35, 1.7, 2.5, 4, 10),
    (0.03, 0.1, 0.25, 0.5, 0.75, 1),
    (0.5, 1.1, 1.6, 3, 8),
    (2, 10, 40, 150, 600, 2400, 10_000, 40_000, 150_000, 600_000),
)
_RUNG_BASES = np.repeat(np.arange(len(_MULTIPLES)), list(map(len, _MULTIPLES)))
_RUNGS = np.log(np.concatenate(_MULTIPLES))
RUNGS = len(_RUNGS)
# Of the same user, name, queue, shape, request, memory request and input: a first guess at how alike two jobs are.
_LIKENESS = np.array([3, 4, 0.5, 1.5, 2, 0.5, 0.5], np.float32)


@dataclass(slots=True)
class Neighbourhood:
    """Some jobs, each beside its neighbours."""

    asked: Floats
    table: Floats
    present: Mask
    # For USER to INPUT.
    same: Mask
    # For REQUEST to CORES: the new job's less the neighbour's, or 0 if either is unknown.
    gaps: Floats

    @classmethod
    def of(cls, evidence: Sequence[Evidence]) -> "Neighbourhood":
        asked = np.array([each.numbers for each in evidence]).T
        table = r.as_table([each.neighbours for each in evidence])
        traits, present = asked[1:9, :, None], table[r.SEQUENCE] > 0
        same = (table[r.USER : r.INPUT + 1] == traits[:7]) & present
        sizes, their_sizes = traits[4:], table[r.REQUEST : r.CORES + 1]
        return cls(asked, table, present, same, (sizes - their_sizes) * (sizes * their_sizes > 0))

    def trait(self, field: int) -> Floats:
        trait: Floats = self.asked[field - 1]
        return trait


@dataclass(slots=True)
class Inputs:
    neighbours: Singles
    jobs: Singles
    present: Mask
    # A first guess at each neighbour's weight.
    prior: Singles
    # For each job: the neighbours' offers, one kind after another, then the rungs.
    runtimes: Floats


def inputs_of(near: Neighbourhood) -> Inputs:
    table, same, gaps, present = near.table, near.same, near.gaps, near.present
    count, width = present.shape
    now, request, runtime = near.asked[0, :, None], near.trait(r.REQUEST), table[r.RUNTIME]
    ceiling = np.where(request > 0, request, _LONGEST)
    x = np.empty((NEIGHBOUR_FEATURES, count, width), np.float32)
    job = np.empty((JOB_FEATURES, count), np.float32)

    x[0:7] = same
    x[7] = same[:6].all(axis=0)
    x[8:12] = gaps
    x[12:15] = table[r.FAILED : r.TIMED_OUT + 1]
    # Ranks among the user's, the name's and identical jobs; ages; and how far apart the inputs are.
    x[15:18] = x[[0, 1, 7]].cumsum(axis=2)
    x[18] = now - table[r.AT]
    x[19] = now - table[r.SUBMITTED]
    x[20] = table[r.AT] - table[r.SUBMITTED]
    x[21] = 100 * np.abs(gaps[2])
    np.log1p(np.maximum(x[15:22], 0), out=x[15:22])

    likeness = (_LIKENESS @ x[:7].reshape(7, -1)).reshape(count, width) - 0.6 * (x[15] + x[21]) - 0.15 * x[18]
    prior = np.exp(likeness) * present
    prior /= prior.sum(axis=1, keepdims=True) + 1e-30
    likest = runtime[np.arange(count), prior.argmax(axis=1)]
    mean = (prior * runtime).sum(axis=1)
    longest = (runtime * (prior > 0.004)).max(axis=1)

    job[0:12] = np.log1p(np.maximum(near.asked[9:], 0))
    oldest = np.where(job[0] > 0, job[1], job[5])
    job[12:17] = near.asked[[1, 2, 5, 6, 7]] > 0
    job[17:23] = request, near.trait(r.CORES), likest, mean, longest, oldest
    job[23:26] = np.log1p(x[[0, 1, 7]].sum(axis=2))

    x[22] = runtime
    x[23:27] = runtime - job[19:23, :, None]
    x[26] *= oldest[:, None] > 0
    x[27] = (runtime - table[r.REQUEST]) * (table[r.REQUEST] > 0)
    x[28] = np.maximum(runtime - ceiling[:, None], -1)
    x[29:31] = np.log1p(30 * np.abs(x[23:25]))
    # A job that overtook others of its burst is likely shorter than they are.
    x[31] = x[19] <= oldest[:, None] + 0.01
    job[26] = (prior * x[30]).sum(axis=1)

    scaled = runtime + np.where(near.trait(r.INPUT)[:, None] > 0, gaps[2], gaps[0])
    bases = np.array([likest, longest, np.minimum(ceiling, request + 12 * (request == 0)), oldest, 0 * mean])
    runtimes = np.concatenate([runtime, scaled, runtime + 0.6, bases[_RUNG_BASES].T + _RUNGS], axis=1)
    return Inputs(x, job, present, prior, np.minimum(np.maximum(runtimes, 0), ceiling[:, None]))
