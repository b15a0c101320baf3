"""What a replica holds in memory, so that a prediction from the live model reads no database."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, Invalid, NoModel, Unavailable, quote
from runcast.modeling.domain import Catalogue
from runcast.modeling.kinds import KINDS
from runcast.modeling.predictor import Predictor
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

    @classmethod
    def open(cls, stored: ModelVersion, catalogue: Catalogue) -> "Served":
        uncalibrated = stored.document["parameters"].get("uncalibrated", False)
        return cls(stored.workload_id, stored.version, Predictor.open(stored.document, catalogue), uncalibrated)

    @property
    def label(self) -> dict[str, int | str]:
        label: dict[str, int | str] = {"version": self.version, "kind": self.predictor.kind}
        return label | {"uncalibrated": True} if self.uncalibrated else label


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
            served = Served.open(found, sizes(snapshot.machines))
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
            f"Post runs, then POST /v1/workloads/{workload.name}/trainings or wait for automatic training."
        )
    return version


def _take_snapshot(session: Session, revision: int, previous: Snapshot) -> Snapshot:
    machines = all_machines(session)
    catalogue = sizes(machines)
    reusable = previous.live if catalogue == sizes(previous.machines) else {}
    live_version = sa.func.coalesce(Workload.pinned_version, Workload.chosen_version)
    query = sa.select(Workload.name, Workload.id, live_version).where(live_version.is_not(None))
    live = {}
    for name, workload_id, version in session.execute(query).all():
        served = reusable.get(name)
        if served is None or (served.workload_id, served.version) != (workload_id, version):
            served = _open(session, workload_id, version, catalogue)
        if served is not None:
            live[name] = served
    keys = session.scalars(sa.select(ApiKey)).all()
    scopes = {key.secret_hash: key.scope for key in keys if key.revoked_at is None}
    return Snapshot(revision, live, machines, scopes, any_key_ever=bool(keys))


def _open(session: Session, workload_id: int, version: int, catalogue: Catalogue) -> Served | None:
    """None if it was just deleted or cannot be read. A request for it then says why; other workloads go on."""
    found = session.get(ModelVersion, (workload_id, version))
    try:
        return Served.open(found, catalogue) if found else None
    except Conflict:
        return None
