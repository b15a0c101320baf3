"""/v1/workloads/{name}/suggest"""

from fastapi import APIRouter

from runcast.api.access import Reader
from runcast.api.context import Context
from runcast.planning.answers import Suggestions
from runcast.planning.axes import given_count
from runcast.planning.questions import SuggestQuestion
from runcast.services.planning.searches import suggest

router = APIRouter(tags=["planning"])


async def suggestions(context: Context, name: str, question: SuggestQuestion) -> Suggestions:
    # Too large a space is refused without waiting for a child process.
    given_count(question.space or {})
    return await context.run(suggest, context.db, name, question, heavy=True)


@router.post("/v1/workloads/{name}/suggest")
async def suggest_runs(context: Reader, name: str, body: SuggestQuestion) -> Suggestions:
    """The runs that teach most for their cost, the best first. It needs no model, and no runs."""
    return await suggestions(context, name, body)
