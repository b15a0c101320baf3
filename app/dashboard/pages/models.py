"""A workload's versions: training, pinning and rolling back."""

from typing import Annotated

from fastapi import Form, Request, Response

from app.api.access import Reader, Writer
from app.dashboard.rendering import page_router, redirect, render
from app.modeling.kinds import AUTO, KINDS, options_type
from app.services import overview, trainings, versions
from app.validation import Version

router = page_router("/workloads/{name}")

_AS_PUBLISHED = ", as published"


@router.get("/models")
def show_models(context: Reader, name: str, request: Request, before: Version | None = None) -> Response:
    # In this order, a training that ends in between still leaves the page polling.
    history = overview.show_history(context.db, name, before)
    standing = overview.show_standing(context.db, name)
    from_papers = [kind + _AS_PUBLISHED for kind in KINDS if "published" in options_type(kind).model_fields]
    return render(request, "models.html", standing=standing, history=history, kinds=[AUTO, *KINDS, *from_papers])


@router.post("/train")
def train(context: Writer, name: str, kind: Annotated[str, Form()] = AUTO) -> Response:
    options = {"published": True} if kind.endswith(_AS_PUBLISHED) else {}
    trainings.start_training(context.db, name, kind.removesuffix(_AS_PUBLISHED), options)
    return redirect(f"/workloads/{name}/models")


@router.post("/pin")
def pin(context: Writer, name: str, version: Annotated[Version, Form()], back: Annotated[str, Form()]) -> Response:
    versions.pin(context.db, name, version)
    context.memory.catch_up()
    return redirect(back)


@router.post("/unpin")
def unpin(context: Writer, name: str, back: Annotated[str, Form()]) -> Response:
    versions.unpin(context.db, name)
    context.memory.catch_up()
    return redirect(back)
