"""/v1/machines"""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field

from runcast.api.access import Admin, Reader, Writer
from runcast.api.bodies import uploaded_file
from runcast.api.context import Context, Paged
from runcast.api.openapi import FILE_BODY
from runcast.common.validation import Input, Number
from runcast.modeling.dimensions import LARGEST, SMALLEST
from runcast.services import machines
from runcast.services.machines import MachineInfo, MachinesImported
from runcast.services.paging import Page

router = APIRouter(prefix="/v1/machines", tags=["machines"])

Amount = Annotated[Number, Field(ge=SMALLEST, le=LARGEST)]


class MachineFacts(Input):
    cores: Amount | None = None
    memory_gb: Amount | None = None
    price_per_hour: Annotated[Number, Field(ge=0, le=LARGEST)] | None = None


@router.get("")
def list_machines(context: Reader, paging: Paged) -> Page[MachineInfo]:
    return machines.list_machines(context.db, paging)


@router.post("", openapi_extra=FILE_BODY)
async def import_machines(context: Writer, request: Request) -> MachinesImported:
    """Adds or updates the types in the table whose bytes are the body: CSV, JSON or a workbook."""
    async with uploaded_file(request) as path:
        # However small, it may be packed.
        imported = await context.run(machines.import_machines, context.db, path, heavy=True)
    await context.catch_up()
    return imported


@router.put("/{name:path}")
def put_machine(context: Writer, name: str, body: MachineFacts) -> MachineInfo:
    """Replaces all that is known of the type."""
    return _store(context, name, body, keep_unstated=False)


@router.patch("/{name:path}")
def update_machine(context: Writer, name: str, body: MachineFacts) -> MachineInfo:
    """Changes what is given and keeps the rest. A new type is added."""
    return _store(context, name, body, keep_unstated=True)


@router.get("/{name:path}")
def get_machine(context: Reader, name: str) -> MachineInfo:
    return machines.get_machine(context.db, name)


@router.delete("/{name:path}", status_code=204)
def delete_machine(context: Admin, name: str) -> None:
    machines.delete_machine(context.db, name)
    context.cache.catch_up()


def _store(context: Context, name: str, facts: MachineFacts, keep_unstated: bool) -> MachineInfo:
    machine = machines.put_machine(context.db, MachineInfo(name, **facts.model_dump()), keep_unstated)
    context.cache.catch_up()
    return machine
