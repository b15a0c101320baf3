"""A level for each label that is far from the others. The kernel would take its runs for wild ones."""

from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.coordinates import Coordinates
from runcast.modeling.gp.crowds import Levels
from runcast.modeling.gp.posterior import Posterior
from runcast.modeling.gp.readings import Readings

# The deviation of a level that rests on a single run, as a share of it: the interval covers both readings.
_SINGLE_RUN_DOUBT = 0.5


def loners(coordinates: Coordinates, located: Floats, readings: Readings, found: Posterior) -> list[dict[str, Any]]:
    """`Table` documents for the labels whose every reading is doubted, and on the same side."""
    ended = ~readings.bounded
    surprises = ((readings.logs - found.expected) * found.doubted)[ended]
    tables = []
    for name in coordinates.labels:
        column = coordinates.names.index(name)
        codes = located[ended, column].astype(np.intp)
        size = codes.max(initial=0) + 2
        configs, runs = np.bincount(codes, minlength=size), np.bincount(codes, readings.runs[ended], size)
        # Machine types are alike enough that one run cannot set one apart.
        apart = (np.abs(np.bincount(codes, np.sign(surprises), size)) == configs) & (
            runs > (name == coordinates.machine)
        )
        if apart.any() and np.count_nonzero(configs) > 1:
            offsets = apart * np.bincount(codes, surprises, size) / np.maximum(configs, 1)
            variances = (runs == 1) * (_SINGLE_RUN_DOUBT * offsets) ** 2
            variances[-1] = np.mean(offsets[:-1] ** 2)
            tables.append(Levels(offsets, variances).table(column))
            surprises = surprises * ~apart[codes]
    return tables
