"""Steps 2 to 5: passes of choosing terms, until no dimension drops out."""

from dataclasses import dataclass

from runcast.common.errors import CannotTrain, quote
from runcast.modeling.mlr.candidates import Candidate, candidates, is_computable, varies
from runcast.modeling.mlr.sample import Sample
from runcast.modeling.mlr.stepwise import Step, select
from runcast.modeling.mlr.terms import Term
from runcast.modeling.mlr.variables import usable_roles

# Averaging again must leave at least this many more points than coefficients. Few make for very wide t intervals.
_SPARE_POINTS = 8
_SPARE_POINTS_PUBLISHED = 2


@dataclass(frozen=True)
class Pass:
    sample: Sample
    candidates: list[Candidate]
    path: list[Step]
    terms: list[Term]

    @property
    def dropped(self) -> list[str]:
        used = {name for term in self.terms for name in term.dimensions}
        return [name for name in self.sample.dimensions if name not in used]

    @property
    def coefficients(self) -> int:
        """At most this many, the intercept included."""
        labels = self.sample.fitted_labels
        return 1 + sum(len(labels[t.factors[0]]) - 1 if self.sample.is_label(t) else 1 for t in self.terms)


def choose_terms(sample: Sample) -> list[Pass]:
    """The last pass holds the final points and terms."""
    spare = _SPARE_POINTS_PUBLISHED if sample.recipe.options.published else _SPARE_POINTS
    passes = [_run_pass(sample)]
    while (last := passes[-1]).dropped and last.terms:
        merged = last.sample.averaged_over(last.dropped)
        if len(merged) < last.coefficients + spare:
            break
        passes.append(_run_pass(merged))
    return passes


def _run_pass(sample: Sample) -> Pass:
    if written := sample.recipe.options.terms:
        return Pass(sample, [], [], [_checked(sample, Term.parse(text)) for text in dict.fromkeys(written)])
    offered = candidates(sample)
    terms, path = select(sample, [candidate.term for candidate in offered])
    return Pass(sample, offered, path, terms)


def _checked(sample: Sample, term: Term) -> Term:
    named = f"The term {quote(str(term))}"
    usable = usable_roles(sample.domain.dimensions)
    for name in term.factors:
        if name not in usable:
            known = ", ".join(usable) or "none"
            raise CannotTrain(f"{named} names the unknown dimension {quote(name)}: the workload has {known}.")
        if name in sample.domain.measured_labels and term != Term("x", (name,)):
            raise CannotTrain(f"{named} calculates with the label {name!r}. Write {name!r} alone, for an offset each.")
    if not is_computable(values := sample.values(term)):
        raise CannotTrain(f"{named} is undefined or overflows at a measured configuration. Choose another transform.")
    if not varies(values):
        raise CannotTrain(f"{named} is the same in every run. Measure it at a second value, or leave it out.")
    return term
