"""One training: from a data set to the versions to store."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.errors import CannotTrain
from app.modeling.dataset import Dataset
from app.modeling.evaluation import hold_out
from app.modeling.kinds import AUTO, KINDS, Model, fit, load_model, options_type
from app.modeling.predictor import FORMAT

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """A version yet to be numbered. `document` is what `Predictor.open` reads."""

    document: dict[str, Any]
    diagnostics: dict[str, Any]


@dataclass(frozen=True)
class Trained:
    candidates: list[Candidate]
    best: int
    # Why that one, in a sentence for the promotion log.
    reason: str


def train(dataset: Dataset, kind: str, options: Mapping[str, Any], seed: int) -> Trained:
    """Raises `CannotTrain` if the data support no model."""
    options_type(kind).model_validate(options)
    candidates: list[Candidate] = []
    failures: list[Exception] = []
    for each in KINDS if kind == AUTO else [kind]:
        try:
            candidates.append(_train_kind(dataset, each, options, seed))
        except CannotTrain as refusal:
            failures.append(refusal)
        except Exception as fault:
            logger.exception("Training %s failed", each)
            failures.append(fault)
    if not candidates:
        raise _overall(failures)
    return _choose(candidates)


def _train_kind(dataset: Dataset, kind: str, options: Mapping[str, Any], seed: int) -> Candidate:
    checked = options_type(kind).model_validate(options)

    def refit(shown: Dataset) -> Model:
        return load_model(kind, fit(kind, shown, checked, seed).parameters, shown.domain)

    fitted = fit(kind, dataset, checked, seed)
    held_out = hold_out(dataset, refit, seed)
    document = {
        "format": FORMAT,
        "kind": kind,
        "options": checked.model_dump(mode="json"),
        "seed": seed,
        "domain": dataset.domain.to_json(),
        "parameters": fitted.parameters,
        "scores": held_out.to_json() if held_out else None,
    }
    return Candidate(document, fitted.diagnose())


def _overall(failures: list[Exception]) -> Exception:
    """A fault is not passed off as a lack of data."""
    faults = [failure for failure in failures if not isinstance(failure, CannotTrain)]
    return faults[0] if faults else CannotTrain(" ".join(dict.fromkeys(map(str, failures))))


def _choose(candidates: list[Candidate]) -> Trained:
    errors = [scores["error"] if (scores := each.document["scores"]) else math.inf for each in candidates]
    best = errors.index(min(errors))
    kind = candidates[best].document["kind"]
    if len(candidates) == 1:
        return Trained(candidates, best, f"{kind} was the only kind trained")
    if math.isinf(errors[best]):
        return Trained(candidates, best, f"{kind} comes first where there are too few configurations to compare kinds")
    return Trained(candidates, best, f"{kind} had the lowest held-out error, {errors[best]:.1%}")
