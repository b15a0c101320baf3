"""What a planner is told."""

from dataclasses import dataclass
from typing import Literal

from runcast.modeling.traces.footprint import MemoryRisk

CostUnit = Literal["price", "core_hours", "node_hours"]
Risk = Literal["failed_before", "low_memory"] | MemoryRisk
PlainConfig = dict[str, int | float | str]
# `version` and `kind`, and `uncalibrated` or `widened` where true.
ModelUsed = dict[str, int | str]


@dataclass(frozen=True)
class Span:
    low_s: float
    high_s: float


@dataclass(frozen=True)
class Option:
    """A configuration's prediction, with its cost (None if unknown) and what speaks against it."""

    config: PlainConfig
    runtime_s: float
    confidence_interval: Span
    prediction_interval: Span
    time_limit_s: float
    deadline_probability: float | None
    cost: float | None
    extrapolated: list[str]
    # How many times past the measured range it lies: 1 inside.
    extrapolation_factor: float
    risks: list[Risk]


@dataclass(frozen=True)
class Omitted:
    """How many configurations of the space were not considered, by cause."""

    failed: int
    unanswered: int
    risky: int = 0


@dataclass(frozen=True)
class Recommendation:
    feasible: bool
    cost_unit: CostUnit
    model: ModelUsed
    level: float
    assumed: PlainConfig
    options: list[Option]
    # Cheapest first: the configurations that no other beats on both cost and runtime, deadline and budget aside.
    frontier: list[Option]
    nearest: Option | None
    searched: int
    left_out: Omitted
    # Sentences to show beside the options.
    notes: list[str]


@dataclass(frozen=True)
class Curve:
    over: str
    cost_unit: CostUnit
    model: ModelUsed
    level: float
    assumed: PlainConfig
    points: list[Option]
    notes: list[str]


@dataclass(frozen=True)
class Estimate:
    runtime_s: float
    cost: float | None


@dataclass(frozen=True)
class Suggestions:
    configs: list[PlainConfig]
    # One for each configuration; None while there is no run to estimate from.
    estimates: list[Estimate] | None
    hourly_costs: list[float | None]
    cost_unit: CostUnit
    # How many configurations of the space have no run yet, and are not left out.
    untried: int
    # Of a model of all runs so far; None unless asked for, and while the runs are too few to tell.
    held_out_error: float | None
    notes: list[str]
