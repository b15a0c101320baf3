"""What a replica holds in memory, so that a prediction from the live model reads no database."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, Invalid, NoModel, Unavailable, quote
from runcast.modeling.dimensions import Config
from runcast.modeling.domain import Catalogue
from runcast.modeling.kinds import KINDS
from runcast.modeling.predictor import Predictor
from runcast.modeling.recent import RecentRun, Widened, allow_for_assuming, readable, widen
from runcast.services.machines import MachineInfo, all_machines, sizes
from runcast.services.training.registry import get_version
from runcast.store.database import Database
from runcast.store.revision import current_revision
from runcast.store.tables import ApiKey, ModelVersion, Scope, Workload
from runcast.store.workloads import get_workload

POLL_INTERVAL_S = 0.25
_MAX_OTHER_VERSIONS = 64

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Served:
    workload_id: int
    version: int
    predictor: Predictor
    # From a profile alone, with no run to check it against.
    uncalibrated: bool = False
    # The sequence number of the last run that the version saw.
    last_seen: int = 0
    # The workload's latest runs, in the version's dimensions, and which state of them this is.
    recent_runs: Sequence[RecentRun] = ()
    recent_runs_revision: int = -1
    _allowing: dict[frozenset[str], Predictor] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def open(cls, stored: ModelVersion, catalogue: Catalogue) -> "Served":
        document = stored.document
        uncalibrated = document["parameters"].get("uncalibrated", False)
        last_seen = document["runs"]["through_sequence"]
        return cls(stored.workload_id, stored.version, Predictor.open(document, catalogue), uncalibrated, last_seen)

    def beside(self, workload: Workload) -> "Served":
        """With the workload's latest runs, which widen the live version if they contradict it."""
        model, domain = self.predictor.model, self.predictor.domain
        model = model.model if isinstance(model, Widened) else model
        runs = readable(domain, [RecentRun(**run) for run in workload.recent_runs or ()])
        if self.version == workload.live_version:
            model = widen(model, domain, runs, self.last_seen) or model
        predictor = replace(self.predictor, model=model)
        return replace(self, predictor=predictor, recent_runs=runs, recent_runs_revision=workload.recent_runs_revision)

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
            if len(self._allowing) >= _MAX_OTHER_VERSIONS:
                self._allowing.clear()
            model = allow_for_assuming(predictor.model, predictor.domain, self.recent_runs, names)
            found = self._allowing[names] = replace(predictor, model=model)
        return found

    @cached_property
    def _usual(self) -> Config:
        latest = next((run.config for run in reversed(self.recent_runs) if not run.timed_out), {})
        return {**latest, **self.predictor.domain.dimensions.defaults}


@dataclass(frozen=True)
class Snapshot:
    revision: int = -1
    live: Mapping[str, Served] = field(default_factory=dict)
    machines: Mapping[str, MachineInfo] = field(default_factory=dict)
    scope_by_key_hash: Mapping[str, Scope] = field(default_factory=dict)
    any_key_ever: bool = True
    # Versions asked for by number or kind since this snapshot was taken.
    others: dict[tuple[str, int | None, str | None], Served] = field(default_factory=dict)


class ModelCache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.snapshot = Snapshot()
        self.refresh()
        self._poller = threading.Thread(target=self._poll, name="memory", daemon=True)
        self._poller.start()

    def close(self) -> None:
        self._closing.set()
        self._poller.join()

    def refresh(self) -> None:
        # Checked before taking the lock, so that threads do not queue behind one that waits for the database.
        with self._db.read() as session:
            if current_revision(session) == self.snapshot.revision:
                return
        with self._lock, self._db.read() as session:
            if (revision := current_revision(session)) != self.snapshot.revision:
                self.snapshot = _take_snapshot(session, revision, self.snapshot)

    def catch_up(self) -> None:
        """For a change that has already been committed: if the database is away, polling will bring it."""
        with suppress(Unavailable):
            self.refresh()

    def peek(self, name: str, version: int | None = None, kind: str | None = None) -> Served | None:
        """The model if it is in memory. Never blocks."""
        if version is None and kind is None:
            return self.snapshot.live.get(name)
        return self.snapshot.others.get((name, version, kind))

    def model(self, name: str, version: int | None = None, kind: str | None = None) -> Served:
        """The live model, or a numbered version, or a kind's newest."""
        if served := self.peek(name, version, kind):
            return served
        snapshot = self.snapshot
        with self._db.read() as session:
            workload = get_workload(session, name)
            found = get_version(session, workload, _version_meant(session, workload, version, kind))
            served = Served.open(found, sizes(snapshot.machines)).beside(workload)
        if version is not None or kind is not None:
            if len(snapshot.others) >= _MAX_OTHER_VERSIONS:
                snapshot.others.clear()
            snapshot.others[name, version, kind] = served
        return served

    def _poll(self) -> None:
        while not self._closing.wait(POLL_INTERVAL_S):
            try:
                self.catch_up()
            except Exception:
                logger.exception("refreshing models and keys failed")


def _version_meant(session: Session, workload: Workload, version: int | None, kind: str | None) -> int:
    if version is not None and kind is not None:
        raise Invalid("Give a version or a kind, not both.")
    if kind is not None:
        if kind not in KINDS:
            raise Invalid(f"kind: {quote(kind)} is not one of {', '.join(KINDS)}.")
        of_kind = (ModelVersion.workload_id == workload.id, ModelVersion.kind == kind)
        version = session.scalar(sa.select(sa.func.max(ModelVersion.version)).where(*of_kind))
    elif version is None:
        version = workload.live_version
    if version is None:
        raise NoModel(
            f"{workload.name!r} has no {f'{kind} ' if kind else ''}model yet. "
            f"Add runs, then train one with `POST /v1/workloads/{workload.name}/trainings` "
            "or wait for automatic training."
        )
    return version


def _take_snapshot(session: Session, revision: int, previous: Snapshot) -> Snapshot:
    machines = all_machines(session)
    catalogue = sizes(machines)
    reusable = previous.live if catalogue == sizes(previous.machines) else {}
    live_version = sa.func.coalesce(Workload.pinned_version, Workload.chosen_version)
    query = sa.select(Workload.name, Workload.id, live_version, Workload.recent_runs_revision)
    live = {}
    for name, workload_id, version, runs_revision in session.execute(query.where(live_version.is_not(None))).all():
        served = reusable.get(name)
        if served is None or (served.workload_id, served.version) != (workload_id, version):
            served = _open(session, workload_id, version, catalogue)
        if served is not None and served.recent_runs_revision != runs_revision:
            workload = session.get(Workload, workload_id)
            served = served.beside(workload) if workload else None
        if served is not None:
            live[name] = served
    keys = session.scalars(sa.select(ApiKey)).all()
    scopes = {key.secret_hash: key.scope for key in keys if key.revoked_at is None}
    return Snapshot(revision, live, machines, scopes, any_key_ever=bool(keys))


def open_live(session: Session, workload: Workload) -> Served | None:
    """As the replicas serve it."""
    version = workload.live_version
    served = _open(session, workload.id, version, sizes(all_machines(session))) if version else None
    return served and served.beside(workload)


def _open(session: Session, workload_id: int, version: int, catalogue: Catalogue) -> Served | None:
    """None if it was just deleted or cannot be read. A request for it then says why; other workloads go on."""
    found = session.get(ModelVersion, (workload_id, version))
    try:
        return Served.open(found, catalogue) if found else None
    except Conflict:
        return None
