"""/v1/workloads/{name}/runs"""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import StrictBool

from runcast.api.access import Reader, Writer
from runcast.api.bodies import HEAVY_BODY_BYTES, bulk_body
from runcast.api.context import Paged
from runcast.api.openapi import json_body
from runcast.api.responses import CSV_CONTENT, JsonResponse, csv_download
from runcast.common.validation import Input
from runcast.formats.run import NewRun
from runcast.services.paging import Page
from runcast.services.runs import exports, ingest, queries
from runcast.services.runs.ingest import RunBatch, Stored
from runcast.services.runs.queries import RunInfo

router = APIRouter(prefix="/v1/workloads/{name}/runs", tags=["runs"])


class Exclusion(Input):
    excluded: StrictBool
    reason: str | None = None


@router.post("", status_code=201, openapi_extra=json_body(NewRun | RunBatch))
async def post_runs(context: Writer, name: str, request: Request) -> Stored:
    """Stores one run or an array: all, or none. An unknown workload is created, with guessed roles."""
    body = await bulk_body(request)
    return await context.run(ingest.post_runs, context.db, name, body, heavy=len(body) > HEAVY_BODY_BYTES)


@router.get("", response_model=Page[RunInfo], responses=CSV_CONTENT)
def list_runs(
    context: Reader, name: str, paging: Paged, format: Literal["json", "csv"] = "json", excluded: bool | None = None
) -> Response:
    """In the order stored. As CSV, every run is exported, whatever the other parameters."""
    if format == "csv":
        return csv_download(exports.export_runs(context.db, name), name)
    return JsonResponse(queries.list_runs(context.db, name, paging, excluded))


@router.get("/{id:path}")
def get_run(context: Reader, name: str, id: str) -> RunInfo:
    return queries.show_run(context.db, name, id)


@router.patch("/{id:path}")
def exclude_run(context: Writer, name: str, id: str, body: Exclusion) -> RunInfo:
    """Keeps a run out of training, or lets it back in."""
    return queries.set_exclusion(context.db, name, id, body.excluded, body.reason)
