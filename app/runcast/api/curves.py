"""/v1/workloads/{name}/curve"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from runcast.api.access import Reader
from runcast.api.queries import query_parameters, read_options, split_query
from runcast.api.responses import CSV_CONTENT, JsonResponse, to_bytes
from runcast.api.searches import FlatQuery, Format, Row, flat_body, flat_response, search
from runcast.planning.answers import Curve
from runcast.planning.questions import CurveQuestion
from runcast.services.planning import searches

router = APIRouter(prefix="/v1/workloads/{name}/curve", tags=["planning"])


class CurveQuery(FlatQuery):
    over: str = Field(description="The dimension that varies. Unless it is given too, it spans what was measured.")


@router.get("", response_model=list[Row], responses=CSV_CONTENT, openapi_extra=query_parameters(CurveQuery))
async def curve_rows(context: Reader, name: str, request: Request) -> Response:
    """Flat rows. A dimension takes a value, a list (`1,2,4`) or a range (`2..64:2`)."""
    choices, options = split_query(request.scope["query_string"])
    query = read_options(CurveQuery, options)
    fields, dimensions = await query.as_body(context, name, choices)
    body = await search(context, partial(_as_rows, dimensions, query.format), name, read_options(CurveQuestion, fields))
    return flat_response(body, f"{name}-curve")


@router.post("", response_model=Curve)
async def curve_points(context: Reader, name: str, body: CurveQuestion) -> Response:
    """The same curve in the shape of a recommendation's options, with the model and notes."""
    return JsonResponse(await search(context, _as_document, name, body))


# A long curve is written out where it is computed, so that predictions do not wait for that either.
def _as_rows(dimensions: Sequence[str], format: Format, *arguments: Any, light: bool = False) -> bytes | str:
    answer = partial(searches.curve, light=light)(*arguments)
    return flat_body(answer.points, answer.cost_unit, dimensions, format)


def _as_document(*arguments: Any, light: bool = False) -> bytes:
    return to_bytes(partial(searches.curve, light=light)(*arguments))
