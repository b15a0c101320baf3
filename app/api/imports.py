"""/v1/workloads/{name}/imports"""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from app.api.access import Writer
from app.api.bodies import HEAVY_BODY_BYTES, uploaded_file
from app.api.openapi import FILE_BODY
from app.services import imports
from app.services.imports import Imported, ImportOptions

router = APIRouter(tags=["imports"])


@router.post("/v1/workloads/{name}/imports", status_code=201, openapi_extra=FILE_BODY)
async def import_file(
    context: Writer, name: str, request: Request, options: Annotated[ImportOptions, Depends()]
) -> Imported:
    """Stores the runs in the file whose bytes are the body."""
    async with uploaded_file(request) as path:
        heavy = path.stat().st_size > HEAVY_BODY_BYTES
        return await context.run(imports.import_file, context.db, name, path, options, heavy=heavy)
