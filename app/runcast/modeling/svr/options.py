"""What a user can ask of `svr`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from runcast.modeling.kinds import KindOptions

Kernel = Literal["linear", "gaussian", "polynomial"]
Threshold = Annotated[float, Field(gt=0, le=5, description="A mean relative error, as a share: 0.3 is 30%.")]


class Options(KindOptions):
    published: bool = Field(False, description="Follow the paper to the letter.")
    kernel: Kernel = "linear"
    degree: int = Field(2, ge=2, le=6, description="Of the polynomial kernel.")
    c: float | None = Field(None, ge=1e-3, le=1e3, description="Fixes the SVR's penalty.")
    epsilon: float | None = Field(None, ge=0, le=10, description="Fixes the error that the SVR ignores.")
    iteration_threshold: Threshold = 0.30
    stop_threshold: Threshold = 0.19
    search_thresholds: bool = Field(False, description="Find both thresholds by hiding the largest cluster.")
    search_seeds: int = Field(10, ge=1, le=100, description="Over how many seeds the search averages.")
    max_rounds: int = Field(20, ge=1, le=100)
    max_shuffles: int = Field(10, ge=1, le=100, description="In one round.")

    only_if_published: ClassVar[tuple[str, ...]] = (
        *("iteration_threshold", "stop_threshold", "search_thresholds", "search_seeds"),
        *("max_rounds", "max_shuffles"),
    )

    @model_validator(mode="after")
    def _has_no_idle_option(self) -> Self:
        fields = type(self).model_fields
        for name in () if self.published else self.only_if_published:
            if getattr(self, name) != fields[name].default:
                raise ValueError(f"{name} belongs to the published algorithm. Set published, or leave it out")
        return self
