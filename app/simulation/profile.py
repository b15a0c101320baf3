"""A job's stages and task durations."""

from typing import Annotated

from pydantic import Field

from app.validation import Input, Number

Duration = Annotated[Number, Field(ge=0, le=1e10)]


class Stage(Input):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    tasks: Annotated[int, Field(ge=1)]
    after: list[str] = Field(default_factory=list)
    durations_s: list[Duration] | None = None
    mean_s: Duration | None = None
    max_s: Duration | None = None


class Profile(Input):
    slots: Annotated[Number, Field(gt=0, description="What the job had when it was profiled.")]
    overhead_s: Duration = 0
    stages: Annotated[list[Stage], Field(min_length=1)]
