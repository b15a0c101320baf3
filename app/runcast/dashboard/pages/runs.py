"""A workload's runs, how the live model has done on them, and excluding one."""

from typing import Annotated

from fastapi import Form, Query, Request, Response

from runcast.api.access import Reader, Writer
from runcast.dashboard.rendering import page_router, redirect, render
from runcast.services.monitoring import status
from runcast.services.monitoring.accuracy import show_accuracy
from runcast.services.runs import queries
from runcast.services.runs.queries import Shown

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
        standing=status.show_standing(context.db, name),
        accuracy=show_accuracy(context.db, name),
        latest=queries.latest_runs(context.db, name, shown, before),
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
    queries.set_exclusion(context.db, name, run, excluded, reason)
    return redirect(back)
