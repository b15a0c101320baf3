"""A workload's first page: one prediction, and the curve through it."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import Field

from app import phrases
from app.api.access import Reader
from app.api.context import Context
from app.api.queries import read_options
from app.dashboard.charts.curve import curve_figure
from app.dashboard.forms import Options, TypedDuration, awaiting_model, controls, read_address, unanswered
from app.dashboard.rendering import page_router, render
from app.errors import Invalid, TooLarge
from app.modeling.dimensions import Config
from app.services import measurements, overview, what_if
from app.services.memory import Served
from app.services.overview import Standing
from app.services.predictions import predict
from app.services.what_if import Survey
from app.validation import DEFAULT_LEVEL, Number, Probability, Version

router = page_router()

MAX_OVERLAID = 6


class View(Options):
    over: str | None = None
    to: Number | None = None
    level: Probability = DEFAULT_LEVEL
    deadline: TypedDuration | None = None
    log: bool = False
    version: Version | None = None
    overlay: Annotated[list[Version], Field(max_length=MAX_OVERLAID)]


@router.get("/workloads/{name}")
async def show_curve(context: Reader, name: str, request: Request) -> Response:
    standing = await context.run(overview.show_standing, context.db, name)
    if standing.live is None:
        return await awaiting_model(context, request, standing, "Curve")
    return await context.run(_page, context, request, standing)


def _page(context: Context, request: Request, standing: Standing) -> Response:
    name = standing.workload.name
    given, options = read_address(request, "_overlay")
    # The form cannot be drawn without these. What is typed into it is refused beside it instead.
    chosen = read_options(View, {key: options[key] for key in ("_version", "_overlay") if key in options})
    served = context.memory.model(name, chosen.version)
    others = [context.memory.model(name, version) for version in dict.fromkeys(chosen.overlay)]
    domain, survey = served.predictor.domain, measurements.survey(context.db, name)
    over = options["_over"] = options.get("_over") or what_if.first_dimension(domain)
    start = what_if.starting_config(domain, survey, over)
    texts = {each: phrases.value(value) for each, value in start.items()} | given
    kinds = overview.newest_of_each_kind(context.db, name) | {each.version: each.predictor.kind for each in others}
    form = {"controls": controls(domain, survey, texts), "options": options, "kinds": kinds, "served": served}
    try:
        view, config = read_options(View, options), domain.dimensions.check(texts)
        prediction = predict(served, [config], view.level, view.deadline)[0]
        drawing = _draw(context, name, survey, config, view, served, others) if over else None
    except (Invalid, TooLarge) as problem:
        return unanswered(request, "curve.html", problem, standing=standing, **form)
    return render(
        request, "curve.html", None, standing=standing, **form, view=view, prediction=prediction, drawing=drawing
    )


def _draw(
    context: Context, name: str, survey: Survey, config: Config, view: View, served: Served, others: list[Served]
) -> Mapping[str, Any]:
    domain, over = served.predictor.domain, str(view.over)
    domain.dimensions.value(over, config.get(over))
    reach = None if view.to is None or over in domain.labels else float(domain.dimensions.value(over, view.to))
    values = what_if.values_along(domain, survey, config, over, reach)
    curve = what_if.curve_through(served, config, over, values, view.level)
    overlaid, notes = [], []
    for other in (each for each in others if each.version != served.version):
        try:
            overlaid.append(what_if.curve_through(other, config, over, values, view.level))
        except Invalid as error:
            notes.append(f"Version {other.version} is not drawn. {error.detail}")
    fixed = {each: value for each, value in config.items() if each != over}
    runs = measurements.runs_at(context.db, name, fixed)
    return {
        "figure": curve_figure(curve, overlaid, runs, config[over], view.deadline, view.log),
        "curve": curve,
        "fixed": fixed,
        "runs": len(runs),
        "all_runs": len(runs) < measurements.MAX_POINTS,
        "notes": notes,
    }
