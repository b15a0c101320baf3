"""/v1/workloads/{name}/suggest"""

from fastapi import APIRouter

from app.api.access import Reader
from app.api.context import Context
from app.planning.answers import Suggestions
from app.planning.axes import given_count
from app.planning.questions import SuggestQuestion
from app.services.suggestions import suggest

router = APIRouter(tags=["planning"])


async def suggestions(context: Context, name: str, question: SuggestQuestion) -> Suggestions:
    # Too large a space is refused without waiting for a child process.
    given_count(question.space or {})
    return await context.run(suggest, context.db, name, question, heavy=True)


@router.post("/v1/workloads/{name}/suggest")
async def suggest_runs(context: Reader, name: str, body: SuggestQuestion) -> Suggestions:
    """The runs that teach most for their cost, the best first. It needs no model, and no runs."""
    return await suggestions(context, name, body)
