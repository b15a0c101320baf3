"""One training: from a data set to the versions to store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.modeling.dataset import Dataset
from app.modeling.kinds import AUTO, fit, options_type
from app.modeling.predictor import FORMAT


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
    """Raises `CannotTrain` if no model comes of it."""
    kind = "mlr" if kind == AUTO else kind
    checked = options_type(kind).model_validate(options)
    fitted = fit(kind, dataset, checked, seed)
    document = {
        "format": FORMAT,
        "kind": kind,
        "options": checked.model_dump(mode="json"),
        "seed": seed,
        "domain": dataset.domain.to_json(),
        "parameters": fitted.parameters,
        "scores": None,
    }
    return Trained([Candidate(document, fitted.diagnose())], 0, f"{kind} was the only kind trained")
