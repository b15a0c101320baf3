"""/v1/workloads/{name}/recommend"""

from typing import Any

from fastapi import APIRouter, Response

from app.api.access import Reader
from app.api.responses import JsonResponse
from app.planning.recommending import Question, recommend

router = APIRouter(prefix="/v1/workloads/{name}", tags=["planning"])


@router.post("/recommend", response_model=dict[str, Any])
async def post_recommend(context: Reader, name: str, body: Question) -> Response:
    served = await context.model(name)
    answer = await context.run(recommend, served.predictor, body, heavy=True)
    return JsonResponse({**answer, "model": served.label})
