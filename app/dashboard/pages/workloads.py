"""/: the list of workloads."""

from fastapi import Request, Response

from app.api.access import Reader
from app.api.context import Paged
from app.dashboard.rendering import page_router, render
from app.services import overview

router = page_router()


@router.get("/")
def show_workloads(context: Reader, request: Request, paging: Paged) -> Response:
    return render(request, "workloads.html", page=overview.list_standings(context.db, paging))
