"""A model version as it is served: beside its workload's latest runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sqlalchemy.orm import Session

from runcast.common.errors import Conflict
from runcast.modeling.dimensions import Config
from runcast.modeling.domain import Catalogue
from runcast.modeling.predictor import Predictor
from runcast.modeling.recent import RecentRun, Widened, allow_for_assuming, readable, widen
from runcast.services.machines import all_machines, sizes
from runcast.store.tables import ModelVersion, Workload

_MAX_ALLOWANCES = 16


@dataclass(frozen=True)
class Served:
    workload_id: int
    version: int
    predictor: Predictor
    # From a profile alone, with no run to check it against.
    uncalibrated: bool = False
    # The sequence number of the last run that the version saw.
    last_seen: int = 0
    # The workload's latest runs, in the version's dimensions.
    recent_runs: Sequence[RecentRun] = ()
    _allowing: dict[frozenset[str], Predictor] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def open(cls, workload_id: int, version: int, document: Mapping[str, Any], catalogue: Catalogue) -> "Served":
        uncalibrated = document["parameters"].get("uncalibrated", False)
        last_seen = document["runs"]["through_sequence"]
        return cls(workload_id, version, Predictor.open(document, catalogue), uncalibrated, last_seen)

    def beside(self, recent_runs: Sequence[Mapping[str, Any]] | None, is_live: bool) -> "Served":
        """With the workload's latest runs, as stored, which widen the live version if they contradict it."""
        model, domain = self.predictor.model, self.predictor.domain
        model = model.model if isinstance(model, Widened) else model
        runs = readable(domain, [RecentRun(**run) for run in recent_runs or ()])
        if is_live:
            model = widen(model, domain, runs, self.last_seen) or model
        predictor = replace(self.predictor, model=model)
        return replace(self, predictor=predictor, recent_runs=runs)

    @property
    def widened(self) -> bool:
        return isinstance(self.predictor.model, Widened)

    @cached_property
    def label(self) -> dict[str, int | str]:
        label: dict[str, int | str] = {"version": self.version, "kind": self.predictor.kind}
        marks = {"uncalibrated": self.uncalibrated, "widened": self.widened}
        return label | {name: True for name, applies in marks.items() if applies}

    def assume(self, given: Iterable[str]) -> Config:
        """For each other dimension its default, or else its value in the latest successful run, if there is one."""
        given = set(given)
        return {name: value for name, value in self._usual.items() if name not in given}

    def allowing_for(self, assumed: Iterable[str]) -> Predictor:
        """With intervals that allow for how these dimensions vary from run to run. A default is taken as meant."""
        predictor = self.predictor
        names = frozenset(self._usual.keys() & assumed).difference(predictor.domain.dimensions.defaults)
        if not names:
            return predictor
        if (found := self._allowing.get(names)) is None:
            if len(self._allowing) >= _MAX_ALLOWANCES:
                self._allowing.clear()
            model = allow_for_assuming(predictor.model, predictor.domain, self.recent_runs, names)
            found = self._allowing[names] = replace(predictor, model=model)
        return found

    @cached_property
    def _usual(self) -> Config:
        latest = next((run.config for run in reversed(self.recent_runs) if not run.timed_out), {})
        return {**latest, **self.predictor.domain.dimensions.defaults}


def open_live(session: Session, workload: Workload) -> Served | None:
    """As the replicas serve it."""
    served = open_version(session, workload.id, workload.live_version)
    return served and served.beside(workload.recent_runs, is_live=True)


def open_version(session: Session, workload_id: int, version: int | None) -> Served | None:
    """None if there is no such version, or it cannot be read."""
    if (found := session.get(ModelVersion, (workload_id, version)) if version else None) is None:
        return None
    catalogue = sizes(all_machines(session)) if uses_machines(found.document) else {}
    try:
        return Served.open(workload_id, found.version, found.document, catalogue)
    except Conflict:
        return None


def uses_machines(document: Mapping[str, Any]) -> bool:
    return "machine" in document.get("domain", {}).get("roles", {}).values()
