"""/: the list of workloads."""

from fastapi import Request, Response

from runcast.api.access import Reader
from runcast.api.context import Paged
from runcast.dashboard.rendering import page_router, render
from runcast.services.monitoring import status
from runcast.services.monitoring.activity import in_training

router = page_router()


@router.get("/")
def show_workloads(context: Reader, request: Request, paging: Paged) -> Response:
    training = in_training(context.db)
    return render(request, "workloads.html", page=status.list_standings(context.db, paging), training=training)
