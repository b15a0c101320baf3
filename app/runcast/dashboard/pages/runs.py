"""A workload's runs: how the live model has done on them, finding some, and excluding them."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Form, Query, Request, Response
from pydantic import BaseModel, Field

from runcast.api.access import Reader, Writer
from runcast.api.context import Context
from runcast.api.queries import read_options
from runcast.common.errors import Invalid, NoModel
from runcast.dashboard.rendering import page_router, redirect, render
from runcast.services.monitoring import status
from runcast.services.monitoring.accuracy import show_accuracy
from runcast.services.monitoring.activity import in_training
from runcast.services.paging import Paging
from runcast.services.runs import browsing
from runcast.services.runs.browsing import Search, Shown
from runcast.services.runs.outliers import find_outliers

router = page_router("/workloads/{name}/runs")

RUNS_PER_PAGE = 50


class Listing(BaseModel):
    q: str = ""
    sort: str = Search().sort
    shown: Shown | Literal["outliers"] = "all"

    def search(self) -> Search:
        shown = "all" if self.shown == "outliers" else self.shown
        return read_options(Search, {"q": self.q, "sort": self.sort, "shown": shown})

    def query(self, **changes: str) -> str:
        return urlencode(self.model_dump(include={"q", "sort", "shown"}, exclude_defaults=True) | changes)


class PagedListing(Listing):
    cursor: str | None = None


class Exclusion(Listing):
    """Of the runs named or, with `all_found`, of all that the listing finds."""

    run: list[str] = Field([])
    all_found: bool = False
    excluded: bool
    reason: str = ""
    back: str


@router.get("")
def show_runs(context: Reader, name: str, request: Request, listing: Annotated[PagedListing, Query()]) -> Response:
    is_training, outliers = name in in_training(context.db), _outliers(context, name)
    page: dict[str, Any] = {
        "is_training": is_training,
        "standing": status.show_standing(context.db, name),
        "accuracy": show_accuracy(context.db, name),
        "listing": listing,
        "outliers": outliers,
    }
    paging, among = Paging(listing.cursor, RUNS_PER_PAGE), outliers if listing.shown == "outliers" else None
    try:
        found = browsing.search_runs(context.db, name, listing.search(), paging, among)
    except Invalid as problem:
        return render(request, "runs.html", problem, **page)
    return render(request, "runs.html", None, **page, found=found)


@router.post("")
def exclude_or_restore(context: Writer, name: str, form: Annotated[Exclusion, Form()]) -> Response:
    among: list[str] | None
    if form.all_found:
        search, among = form.search(), list(_outliers(context, name)) if form.shown == "outliers" else None
    elif form.run:
        search, among = Search(), form.run
    else:
        raise Invalid("No run is selected. Tick some first.")
    browsing.set_exclusions(context.db, name, form.excluded, form.reason.strip() or None, search, among)
    return redirect(form.back)


def _outliers(context: Context, name: str) -> dict[str, float]:
    try:
        return find_outliers(context.db, name, context.cache.model(name).predictor)
    except NoModel:
        return {}
