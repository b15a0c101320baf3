"""The terms of a regression formula, and their written form."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from runcast.common.arrays import Floats
from runcast.common.errors import quote


# Not lambdas, which could not be sent to a child process with their model.
def _decay(x: Floats) -> Floats:
    return np.exp(-x)


def _exp_of_reciprocal(x: Floats) -> Floats:
    return np.exp(np.reciprocal(x))


# Keyed by how each is written. Of two that fit equally well, the earlier is chosen.
TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "x": np.positive,
    "sqrt(x)": np.sqrt,
    "1/x": np.reciprocal,
    "log(x)": np.log,
    "exp(x)": np.exp,
    "exp(-x)": _decay,
    "exp(1/x)": _exp_of_reciprocal,
}

_PLACEHOLDER = re.compile(r"\bx\b")
_VARIABLE = r"[A-Za-z][A-Za-z0-9_.-]*(?::cores|:memory)?"
_ARGUMENT = re.compile(rf"({_VARIABLE})(?:\*({_VARIABLE}))?")


class Term(NamedTuple):
    """A transform of one variable or of the product of two. A label dimension is the term `x` of its name."""

    transform: str
    factors: tuple[str, ...]

    def __str__(self) -> str:
        before, after = _PLACEHOLDER.split(self.transform)
        argument = "*".join(self.factors)
        if len(self.factors) > 1 and before.endswith("/"):
            argument = f"({argument})"
        return before + argument + after

    @property
    def dimensions(self) -> set[str]:
        return {factor.partition(":")[0] for factor in self.factors}

    @classmethod
    def parse(cls, text: str) -> "Term":
        """The inverse of `str`. Raises `ValueError`."""
        written = "".join(text.split()).replace("ln(", "log(")
        for transform in TRANSFORMS:
            before, after = _PLACEHOLDER.split(transform)
            if written.startswith(before) and written.endswith(after):
                argument = written.removeprefix(before).removesuffix(after)
                if factors := _factors(argument, is_divisor=before.endswith("/")):
                    return cls(transform, factors)
        raise ValueError(
            f"{quote(text)} is not a term. Write one of {', '.join(TRANSFORMS)}, "
            "where x is a dimension or a product of two, as in 'sqrt(input)' or '1/(cpus*vms)'."
        )


def _factors(argument: str, is_divisor: bool) -> tuple[str, ...]:
    bracketed = argument.startswith("(") and argument.endswith(")")
    match = _ARGUMENT.fullmatch(argument[1:-1] if bracketed else argument)
    # 1/a*b is not 1/(a*b).
    if match is None or (is_divisor and match[2] and not bracketed):
        return ()
    return tuple(sorted(filter(None, match.groups())))
