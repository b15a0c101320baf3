"""/v1/workloads/{name}/recommend"""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from runcast.api.access import Reader
from runcast.api.context import Context
from runcast.api.queries import query_parameters, read_options, split_query
from runcast.api.responses import CSV_CONTENT, JsonResponse
from runcast.api.searches import FlatQuery, Row, flat_body, flat_response, search
from runcast.common.validation import Probability
from runcast.planning.answers import Recommendation
from runcast.planning.questions import DEFAULT_CONFIDENCE, DEFAULT_LIMIT, MAX_LIMIT, Amount, Objective, Question
from runcast.services.planning import searches

router = APIRouter(prefix="/v1/workloads/{name}/recommend", tags=["planning"])


class RecommendQuery(FlatQuery):
    objective: Objective = "cost"
    confidence: Probability = DEFAULT_CONFIDENCE
    budget: Amount | None = None
    include_failed: bool = False
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT
    frontier: bool = Field(False, description="Answers the cost-runtime frontier in place of the options.")


async def recommendation(context: Context, name: str, question: Question) -> Recommendation:
    return await search(context, searches.recommend, name, question)


@router.post("", response_model=Recommendation)
async def recommend(context: Reader, name: str, body: Question) -> Response:
    """Options come best first. If none qualifies, `feasible` is false and `nearest` says what comes closest."""
    return JsonResponse(await recommendation(context, name, body))


@router.get("", response_model=list[Row], responses=CSV_CONTENT, openapi_extra=query_parameters(RecommendQuery))
async def recommend_rows(context: Reader, name: str, request: Request) -> Response:
    """The options as flat rows. A dimension takes a value, a list (`1,2,4`) or a range (`2..64:2`)."""
    choices, options = split_query(request.scope["query_string"])
    query = read_options(RecommendQuery, options)
    fields, dimensions = await query.as_body(context, name, choices)
    del fields["frontier"]
    answer = await recommendation(context, name, read_options(Question, fields))
    shown = answer.frontier if query.frontier else answer.options
    response = flat_response(flat_body(shown, answer.cost_unit, dimensions, query.format), f"{name}-recommend")
    response.headers["Runcast-Left-Out-Failed"] = str(answer.left_out.failed)
    return response
