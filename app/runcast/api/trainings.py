"""/v1/workloads/{name}/trainings and /v1/trainings"""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from runcast.api.access import Reader, Writer
from runcast.api.context import Context, Paged
from runcast.common.validation import Input
from runcast.modeling.kinds import AUTO, KINDS
from runcast.services.paging import Page
from runcast.services.training import jobs
from runcast.services.training.jobs import TrainingInfo
from runcast.store.tables import UNFINISHED

router = APIRouter(tags=["trainings"])

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to hold the answer for the training to end.")]


class TrainingRequest(Input):
    kind: str = Field(AUTO, json_schema_extra={"enum": [AUTO, *KINDS]})
    options: dict[str, Any] = Field(default_factory=dict)
    seed: int = Field(0, ge=0, lt=2**31, strict=True)


@router.post("/v1/workloads/{name}/trainings", status_code=202)
async def start_training(
    context: Writer, name: str, body: TrainingRequest | None = None, wait: Wait = 0
) -> TrainingInfo:
    body = body or TrainingRequest()
    training = await context.run(jobs.start_training, context.db, name, body.kind, body.options, body.seed)
    return await await_end(context, training, wait)


@router.get("/v1/workloads/{name}/trainings")
def list_trainings(context: Reader, name: str, paging: Paged) -> Page[TrainingInfo]:
    """Oldest first."""
    return jobs.list_trainings(context.db, name, paging)


@router.get("/v1/trainings/{id}")
async def get_training(context: Reader, id: str, wait: Wait = 0) -> TrainingInfo:
    return await await_end(context, await context.run(jobs.show_training, context.db, id), wait)


async def await_end(context: Context, training: TrainingInfo, wait_s: float) -> TrainingInfo:
    started = time.monotonic()
    while training.status in UNFINISHED and (waited := time.monotonic() - started) < wait_s:
        # Quick trainings are reported quickly, and slow ones cost few queries.
        await asyncio.sleep(min(0.02 + waited / 20, 1, wait_s - waited))
        training = await context.run(jobs.show_training, context.db, training.id)
    if training.status == "succeeded":
        await context.catch_up()
    return training
