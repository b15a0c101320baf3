"""What a user can ask of `hybrid`."""

from typing import Annotated, ClassVar

from pydantic import Field

from runcast.modeling.svr.options import Options as LearnerOptions
from runcast.modeling.svr.options import Threshold


class Options(LearnerOptions):
    iteration_threshold: Threshold = 0.38
    stop_threshold: Threshold = 0.24
    run_weight: int | None = Field(
        None, ge=1, le=20, description="What a measured point weighs against a simulated one: 5, or 1 if published."
    )
    simulated_cores: list[Annotated[float, Field(ge=1e-3, le=1e9)]] | None = Field(
        None, max_length=50, description="Total cores to simulate besides those measured."
    )

    only_if_published: ClassVar[tuple[str, ...]] = (*LearnerOptions.only_if_published, "simulated_cores")
