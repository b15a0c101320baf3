"""The catalogue of machine types."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import NotFound, quote
from runcast.formats.files import File
from runcast.formats.machines import read_machines
from runcast.modeling.dimensions import read_label
from runcast.modeling.domain import Catalogue, MachineSize
from runcast.services.paging import Page, Paging, page
from runcast.store.database import Database
from runcast.store.inserts import insert
from runcast.store.revision import announce_change
from runcast.store.tables import Machine

_FACTS = ("cores", "memory_gb", "price_per_hour")


@dataclass(frozen=True)
class MachineInfo:
    name: str
    cores: float | None
    memory_gb: float | None
    price_per_hour: float | None


@dataclass(frozen=True)
class MachinesImported:
    created: int
    updated: int
    # The title of the column that each field came from.
    columns: dict[str, str]


def put_machine(db: Database, machine: MachineInfo, keep_unstated: bool = False) -> MachineInfo:
    with db.write() as session:
        _store(session, [machine], keep_unstated)
        return _describe(_get(session, machine.name))


def import_machines(db: Database, path: Path) -> MachinesImported:
    """All of the table, or nothing. What it does not state stays as it is, so a price list updates prices alone."""
    table = read_machines(File.at(path))
    machines = [MachineInfo(name, *map(facts.get, _FACTS)) for name, facts in table.facts.items()]
    with db.write() as session:
        known = table.facts.keys() & set(session.scalars(sa.select(Machine.name)))
        _store(session, machines, keep_unstated=True)
    return MachinesImported(len(machines) - len(known), len(known), table.columns)


def get_machine(db: Database, name: str) -> MachineInfo:
    with db.read() as session:
        return _describe(_get(session, name))


def list_machines(db: Database, paging: Paging) -> Page[MachineInfo]:
    with db.read() as session:
        return page(session, sa.select(Machine), Machine.name, paging, _describe)


def delete_machine(db: Database, name: str) -> None:
    with db.write() as session:
        session.delete(_get(session, name))
        announce_change(session)


def all_machines(session: Session) -> dict[str, MachineInfo]:
    return {machine.name: _describe(machine) for machine in session.scalars(sa.select(Machine))}


def sizes(machines: Mapping[str, MachineInfo]) -> Catalogue:
    return {name: MachineSize(machine.cores, machine.memory_gb) for name, machine in machines.items()}


def _store(session: Session, machines: Sequence[MachineInfo], keep_unstated: bool) -> None:
    # In order, so that two imports at once cannot deadlock.
    rows = [asdict(each) | {"name": read_label("name", each.name)} for each in sorted(machines, key=attrgetter("name"))]
    statement = insert(session, Machine)
    replacement = {
        fact: sa.func.coalesce(statement.excluded[fact], getattr(Machine, fact) if keep_unstated else sa.null())
        for fact in _FACTS
    }
    session.connection().execute(statement.on_conflict_do_update(index_elements=["name"], set_=replacement), rows)
    announce_change(session)


def _get(session: Session, name: str) -> Machine:
    machine = session.get(Machine, read_label("name", name))
    if machine is None:
        raise NotFound(f"The catalogue has no machine type {quote(name)}. PUT it, or see GET /v1/machines.")
    return machine


def _describe(machine: Machine) -> MachineInfo:
    return MachineInfo(machine.name, machine.cores, machine.memory_gb, machine.price_per_hour)
