"""A workload's runs over time, and what was different after each shift."""

from fastapi import Request, Response

from runcast.api.access import Reader
from runcast.dashboard.charts.history import history_figure
from runcast.dashboard.rendering import page_router, render
from runcast.services.fleet.history import show_workload_history
from runcast.services.monitoring import status
from runcast.services.monitoring.activity import in_training

router = page_router("/workloads/{name}")


@router.get("/history")
def show_history(context: Reader, name: str, request: Request) -> Response:
    is_training, history = name in in_training(context.db), show_workload_history(context.db, name)
    standing, figure = status.show_standing(context.db, name), history.runs and history_figure(history)
    return render(request, "history.html", standing=standing, history=history, figure=figure, is_training=is_training)
