"""Which cluster to rent. The address holds the whole question, so a plan can be shared as a link."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from runcast.api.access import Reader
from runcast.api.planning import recommendation, suggestions
from runcast.api.queries import read_options
from runcast.common.errors import Invalid, RuncastError, TooLarge
from runcast.common.validation import Probability, Version
from runcast.dashboard.charts.frontier import frontier_figure
from runcast.dashboard.forms import Options, TypedDuration, awaiting_model, controls, read_address, unanswered
from runcast.dashboard.rendering import page_router, render
from runcast.modeling.domain import Domain
from runcast.notation import phrases
from runcast.notation.ranges import parse_space
from runcast.planning.questions import DEFAULT_CONFIDENCE, Amount, Objective, Prices, Question, SuggestQuestion
from runcast.planning.scope import RESOURCES
from runcast.services import workloads
from runcast.services.monitoring import status
from runcast.services.planning import what_if
from runcast.services.planning.what_if import Survey
from runcast.services.runs import queries

router = page_router("/workloads/{name}")


class Plan(Options):
    objective: Objective = "cost"
    deadline: TypedDuration | None = None
    confidence: Probability = DEFAULT_CONFIDENCE
    budget: Amount | None = None
    include_failed: bool = False
    version: Version | None = None
    node_hour: Amount | None = None
    core_hour: Amount | None = None
    gb_hour: Amount | None = None
    cluster_hour: Amount | None = None
    startup: TypedDuration | None = None
    minimum_billed: TypedDuration | None = None

    def prices(self) -> Prices:
        hourly = self.model_dump(include={"node_hour", "core_hour", "gb_hour", "cluster_hour"})
        return Prices(**hourly, startup_s=self.startup or 0, minimum_billed_s=self.minimum_billed or 0)

    def question(self, space: Mapping[str, Any]) -> Question:
        if self.objective in ("closest", "size") and self.deadline is None:
            raise Invalid("This goal needs a deadline. Give one, such as 2h.")
        same = self.model_dump(include={"objective", "confidence", "budget", "include_failed", "version"})
        return Question(space=dict(space), prices=self.prices(), deadline_s=self.deadline, **same)


@router.get("/plan")
async def show_plan(context: Reader, name: str, request: Request) -> Response:
    standing = await context.run(status.show_standing, context.db, name)
    if standing.live is None:
        return await awaiting_model(context, request, standing, "Plan")
    given, options = read_address(request)
    chosen = read_options(Plan, {key: text for key, text in options.items() if key == "_version"})
    served = await context.model(name, chosen.version)
    domain, survey = served.predictor.domain, await context.run(queries.survey, context.db, name)
    texts = _usual_job(domain, survey, options.get("_objective")) | given
    form = {"standing": standing, "served": served, "controls": controls(domain, survey, texts), "options": options}
    try:
        question = read_options(Plan, options).question(parse_space(texts, domain.dimensions.roles))
        answer = await recommendation(context, name, question)
    except (Invalid, TooLarge) as problem:
        return unanswered(request, "plan.html", problem, **form)
    figure = frontier_figure(answer, question.deadline_s, question.budget)
    return render(
        request, "plan.html", None, **form, question=question, answer=answer, figure=figure, asked=texts | options
    )


@router.get("/suggestions")
async def show_suggestions(context: Reader, name: str, request: Request) -> Response:
    """Takes a plan's address. It fits a model, so the plan loads it afterwards."""
    given, options = read_address(request)
    try:
        plan, workload = read_options(Plan, options), await context.run(workloads.show_workload, context.db, name)
        space = parse_space(given, workload.dimensions)
        question = SuggestQuestion(space=space, prices=plan.prices(), include_failed=plan.include_failed)
        return render(request, "suggestions.html", answer=await suggestions(context, name, question))
    except RuncastError as problem:
        return render(request, "suggestions.html", problem)


def _usual_job(domain: Domain, survey: Survey, objective: str | None) -> dict[str, str]:
    """Values for the dimensions that describe the job, which the search does not range over by itself."""
    searched: tuple[str, ...] = (*RESOURCES, "size") if objective == "size" else RESOURCES
    if not survey:
        # A model from a profile alone has no measured values to range over.
        searched = ()
    start = what_if.starting_config(domain, survey, what_if.first_dimension(domain))
    roles = domain.dimensions.roles
    return {name: phrases.value(v).replace(",", "\\,") for name, v in start.items() if roles[name] not in searched}
