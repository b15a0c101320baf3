"""A workload's settings: its name, deadline and tags, its dimensions, and deleting it."""

from typing import Annotated, Any

from fastapi import Form, Request, Response
from pydantic import BaseModel

from runcast.api.access import Admin, Reader, Writer
from runcast.api.queries import read_options
from runcast.common.errors import Invalid, quote
from runcast.dashboard.rendering import page_router, redirect, render
from runcast.modeling.dimensions import Dimensions, Role
from runcast.notation.durations import parse_duration
from runcast.services import workloads
from runcast.services.monitoring import status
from runcast.services.workloads import Changes

router = page_router("/workloads/{name}")

Text = Annotated[str, Form()]


class Declaration(BaseModel):
    """A row of the form for each dimension, and a last one in which to add another."""

    dimension: list[str]
    role: list[Role]
    default: list[str]
    unit: str = ""
    auto_train: bool = False

    def dimensions(self) -> Dimensions:
        rows = [(name.strip(), *rest) for name, *rest in zip(self.dimension, self.role, self.default, strict=False)]
        roles: dict[str, Any] = {}
        for name, role, default in rows:
            if name in roles:
                raise Invalid(f"The workload has a dimension {quote(name)} already. Choose another name.")
            if name:
                roles[name] = role
            elif default:
                raise Invalid("The new dimension has no name. Give it one, or clear its default.")
        defaults = {name: default.strip() for name, _, default in rows if default.strip()}
        units = {name: self.unit.strip() for name, role in roles.items() if role == "size" and self.unit.strip()}
        return Dimensions.declare(roles, defaults, units)


@router.get("/settings")
def show_settings(context: Reader, name: str, request: Request, saved: str = "") -> Response:
    return render(request, "settings.html", standing=status.show_standing(context.db, name), saved=saved)


@router.post("/settings")
def describe(context: Writer, name: str, new_name: Text = "", deadline: Text = "", tags: Text = "") -> Response:
    changes: dict[str, Any] = {
        "name": new_name.strip(),
        "deadline_s": parse_duration(deadline) if deadline.strip() else None,
        "tags": [tag.strip() for tag in tags.split(",") if tag.strip()],
    }
    changed = workloads.change_workload(context.db, name, read_options(Changes, changes))
    context.cache.catch_up()
    return redirect(f"/workloads/{changed.name}/settings?saved=general")


@router.post("/dimensions")
def declare(context: Writer, name: str, form: Annotated[Declaration, Form()]) -> Response:
    # Declaring would bring back a workload that has been renamed or deleted since the page was shown.
    workloads.show_workload(context.db, name)
    workloads.put_workload(context.db, name, form.dimensions(), form.auto_train)
    context.cache.catch_up()
    return redirect(f"/workloads/{name}/settings?saved=dimensions")


@router.post("/delete")
def delete(context: Admin, name: str, confirmation: Text = "") -> Response:
    if confirmation.strip() != name:
        raise Invalid(f"Nothing was deleted. Type the workload's name, {quote(name)}, to confirm.")
    workloads.delete_workload(context.db, name)
    context.cache.catch_up()
    return redirect("/")
