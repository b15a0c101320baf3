"""/v1/machines"""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from app.api.access import Admin, Reader, Writer
from app.api.context import Paged
from app.modeling.dimensions import LARGEST, SMALLEST
from app.services import machines
from app.services.machines import MachineInfo
from app.services.pages import Page
from app.validation import Input, Number

router = APIRouter(prefix="/v1/machines", tags=["machines"])

Amount = Annotated[Number, Field(ge=SMALLEST, le=LARGEST)]


class MachineFacts(Input):
    cores: Amount | None = None
    memory_gb: Amount | None = None
    price_per_hour: Annotated[Number, Field(ge=0, le=LARGEST)] | None = None


@router.get("")
def list_machines(context: Reader, paging: Paged) -> Page[MachineInfo]:
    return machines.list_machines(context.db, paging)


@router.put("/{name}")
def put_machine(context: Writer, name: str, body: MachineFacts) -> MachineInfo:
    machine = MachineInfo(name, body.cores, body.memory_gb, body.price_per_hour)
    machines.put_machines(context.db, [machine])
    context.memory.catch_up()
    return machine


@router.get("/{name}")
def get_machine(context: Reader, name: str) -> MachineInfo:
    return machines.get_machine(context.db, name)


@router.delete("/{name}", status_code=204)
def delete_machine(context: Admin, name: str) -> None:
    machines.delete_machine(context.db, name)
    context.memory.catch_up()
