"""The catalogue of machine types."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.errors import NotFound, quote
from app.modeling.dimensions import read_label
from app.modeling.domain import Catalogue, MachineSize
from app.services.pages import Page, Paging, page
from app.store.database import Database
from app.store.inserts import insert
from app.store.revision import announce_change
from app.store.tables import Machine


@dataclass(frozen=True)
class MachineInfo:
    name: str
    cores: float | None
    memory_gb: float | None
    price_per_hour: float | None


def put_machines(db: Database, machines: Sequence[MachineInfo]) -> None:
    rows = [asdict(machine) | {"name": read_label("name", machine.name)} for machine in machines]
    with db.write() as session:
        statement = insert(session, Machine)
        replacement = {column: statement.excluded[column] for column in ("cores", "memory_gb", "price_per_hour")}
        session.execute(statement.on_conflict_do_update(index_elements=["name"], set_=replacement), rows)
        announce_change(session)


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


def _get(session: Session, name: str) -> Machine:
    machine = session.get(Machine, read_label("name", name))
    if machine is None:
        raise NotFound(f"The catalogue has no machine type {quote(name)}. PUT it, or see GET /v1/machines.")
    return machine


def _describe(machine: Machine) -> MachineInfo:
    return MachineInfo(machine.name, machine.cores, machine.memory_gb, machine.price_per_hour)
