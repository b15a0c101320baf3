"""A workload's runs, how the live model has done on them, and excluding one."""

from typing import Annotated

from fastapi import Form, Query, Request, Response

from app.api.access import Reader, Writer
from app.dashboard.rendering import page_router, redirect, render
from app.services import measurements, overview, runs
from app.services.accuracy import show_accuracy
from app.services.measurements import Shown

router = page_router("/workloads/{name}/runs")


@router.get("")
def show_runs(
    context: Reader,
    name: str,
    request: Request,
    shown: Shown = "all",
    before: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
) -> Response:
    return render(
        request,
        "runs.html",
        standing=overview.show_standing(context.db, name),
        accuracy=show_accuracy(context.db, name),
        latest=measurements.latest_runs(context.db, name, shown, before),
        shown=shown,
    )


@router.post("")
def exclude_or_restore(
    context: Writer,
    name: str,
    run: Annotated[str, Form()],
    excluded: Annotated[bool, Form()],
    back: Annotated[str, Form()],
    reason: Annotated[str | None, Form()] = None,
) -> Response:
    runs.set_exclusion(context.db, name, run, excluded, reason)
    return redirect(back)
