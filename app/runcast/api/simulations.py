"""/v1/simulate"""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, TypeAdapter

from runcast.api.access import Reader
from runcast.api.bodies import HEAVY_BODY_BYTES, bulk_body
from runcast.api.openapi import json_body
from runcast.api.predictions import Interval
from runcast.api.responses import JsonResponse
from runcast.common.validation import parse_json
from runcast.services.planning import simulations
from runcast.services.planning.simulations import Simulation

router = APIRouter(tags=["simulation"])


class SimulatedRuntime(BaseModel):
    slots: int
    runtime_s: float = Field(description="The mean, from a job's submission to its end.")
    confidence_interval: Interval = Field(description="Bounds the simulator's mean, not the real job's.")
    replications: int
    precise: bool = Field(description="False if the cap on replications came before the asked precision.")


class Simulated(BaseModel):
    level: float
    results: list[SimulatedRuntime]


_SIMULATION = TypeAdapter(Simulation)


@router.post("/v1/simulate", response_model=Simulated, openapi_extra=json_body(Simulation))
async def simulate(context: Reader, request: Request) -> Response:
    """Simulates a job on each number of slots, in the order asked. Nothing is stored."""
    body = await bulk_body(request)
    heavy = not isinstance(body, bytes) or len(body) > HEAVY_BODY_BYTES or parse_json(_SIMULATION, body).is_heavy
    return JsonResponse(await context.run(_answer, body, heavy=heavy))


def _answer(body: bytes) -> object:
    return simulations.simulate(parse_json(_SIMULATION, body))
