"""/v1/workloads/{name}/imports and /v1/imports"""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from runcast.api.access import Writer
from runcast.api.bodies import HEAVY_BODY_BYTES, uploaded_file
from runcast.api.openapi import FILE_BODY
from runcast.formats.compression import is_packed
from runcast.formats.options import ImportOptions
from runcast.services.runs import imports
from runcast.services.runs.imports import Imported, ImportedGroups

router = APIRouter(tags=["imports"])


class GroupedImportOptions(ImportOptions):
    group_by: str = Field(description="The column or field whose values name the workloads, such as `name`.")
    prefix: str = Field("", max_length=50, description="Goes before each workload's name.")


@router.post("/v1/workloads/{name}/imports", status_code=201, openapi_extra=FILE_BODY)
async def import_file(
    context: Writer, name: str, request: Request, options: Annotated[ImportOptions, Query()]
) -> Imported:
    """Stores the runs in the file whose bytes are the body: a table, a log, or a zip of them."""
    async with uploaded_file(request) as path:
        return await context.run(imports.import_file, context.db, name, path, options, heavy=is_heavy(path))


@router.post("/v1/imports", status_code=201, openapi_extra=FILE_BODY)
async def import_groups(
    context: Writer, request: Request, options: Annotated[GroupedImportOptions, Query()]
) -> ImportedGroups:
    """Stores the runs in a file that mixes applications, in one workload for each value of a field."""
    async with uploaded_file(request) as path:
        arguments = (path, options.group_by, options.prefix, options)
        return await context.run(imports.import_groups, context.db, *arguments, heavy=is_heavy(path))


def is_heavy(path: Path) -> bool:
    return path.stat().st_size > HEAVY_BODY_BYTES or is_packed(path)
