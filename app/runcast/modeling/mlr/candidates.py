"""Steps 2 and 3: the dimensions and their products, each under the transform that fits it best."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from runcast.common.arrays import Floats, Mask
from runcast.modeling.dimensions import LABEL_ROLES
from runcast.modeling.mlr.sample import Sample
from runcast.modeling.mlr.terms import TRANSFORMS, Term
from runcast.modeling.mlr.variables import usable_roles

_MULTIPLIED_ROLES = ("nodes", "cores", "memory")
# Squares of numbers in this range neither overflow nor vanish.
_SMALLEST, _LARGEST = 1e-100, 1e100


class Candidate(NamedTuple):
    term: Term
    # Of a simple regression on each transform that could be computed. Empty for a label.
    adjusted_r2: dict[str, float]


def candidates(sample: Sample) -> list[Candidate]:
    numeric = (_best_transform(sample, factors) for factors in _arguments(sample))
    labels = [name for name, codes in sample.fitted_labels.items() if len(codes) > 1]
    return [*filter(None, numeric), *(Candidate(Term("x", (name,)), {}) for name in labels)]


def is_computable(values: Floats) -> Mask:
    """Along the last axis: defined, and far from overflow."""
    return np.asarray(np.abs(values).max(axis=-1) < _LARGEST)


@np.errstate(invalid="ignore", over="ignore")
def varies(values: Floats) -> Mask:
    """Along the last axis: by more than rounding."""
    return np.asarray(np.ptp(values, axis=-1) > np.maximum(1e-11 * np.abs(values).max(axis=-1), _SMALLEST))


def standardised(rows: Floats) -> Floats:
    """Each row centred and of length one, or zero if it is constant."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    lengths = np.where(varies(rows), np.linalg.norm(centred, axis=-1), np.inf)
    return np.asarray(centred / lengths[..., None])


def _arguments(sample: Sample) -> list[tuple[str, ...]]:
    usable = usable_roles(sample.domain.dimensions)
    roles = {name: role for name, role in usable.items() if name.partition(":")[0] in sample.dimensions}
    names = [name for name, role in roles.items() if role not in LABEL_ROLES and varies(sample.variables[name])]
    multiplied = sorted(name for name in names if roles[name] in _MULTIPLIED_ROLES)
    return [*((name,) for name in names), *combinations(multiplied, 2)]


def _best_transform(sample: Sample, factors: tuple[str, ...]) -> Candidate | None:
    transforms = _allowed_transforms(sample, factors)
    argument = sample.values(Term("x", factors))
    with np.errstate(all="ignore"):
        rows = np.array([TRANSFORMS[transform](argument) for transform in transforms])
    usable = np.flatnonzero(is_computable(rows) & varies(rows))
    if not len(usable):
        return None
    r2 = np.square(standardised(rows[usable]) @ standardised(sample.response))
    adjusted = 1 - (1 - r2) * (len(sample) - 1) / (len(sample) - 2)
    # With the same points and one term, F ties exactly where adjusted R² does, so the order of transforms decides.
    best = usable[np.argmax(adjusted >= adjusted.max() - 1e-9)]
    scores = {transforms[row]: score for row, score in zip(usable.tolist(), adjusted.tolist(), strict=True)}
    return Candidate(Term(transforms[best], factors), scores)


def _allowed_transforms(sample: Sample, factors: tuple[str, ...]) -> list[str]:
    recipe = sample.recipe
    if recipe.options.published:
        return list(TRANSFORMS)
    # The exponentials are left out: they fit one extreme point, and explode just beyond it.
    if recipe.response == "linear":
        return ["x", "1/x", "sqrt(x)", "log(x)"]
    role = usable_roles(sample.domain.dimensions)[factors[0]]
    if role == "parameter":
        return ["log(x)", "x"] if recipe.power_law else ["log(x)", "x", "sqrt(x)", "1/x"]
    # Under a logarithm x and sqrt(x) are exponentials too, and 1/x would have runtime stop growing with the input.
    return ["log(x)"] if recipe.power_law or role == "size" else ["log(x)", "1/x"]
