"""What the routes for recommendations and curves share: running a search, and asking or answering flatly."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from runcast.api.context import Context
from runcast.api.responses import JsonResponse, csv_download, to_bytes
from runcast.common.validation import DEFAULT_LEVEL, Input, Probability, Seconds, Unseen, Version
from runcast.notation.csv_writing import to_csv
from runcast.notation.ranges import parse_space
from runcast.notation.rows import COLUMNS, flat_row
from runcast.planning.answers import CostUnit, Option
from runcast.planning.axes import given_count
from runcast.planning.questions import Amount, ModelSearch, Prices
from runcast.services.planning.searches import LIGHT_CONFIGURATIONS, NotLight

T = TypeVar("T")

Format = Literal["json", "csv"]


class FlatQuery(Input):
    """Options as query parameters: the body's fields, and those of its `prices`, each behind an underscore."""

    model_config = ConfigDict(alias_generator=lambda name: f"_{name}")

    format: Format = "json"
    deadline_s: Seconds | None = None
    level: Probability = DEFAULT_LEVEL
    version: Version | None = None
    kind: str | None = None
    unseen: Unseen = "refuse"
    node_hour: Amount | None = None
    core_hour: Amount | None = None
    gb_hour: Amount | None = None
    cluster_hour: Amount | None = None
    startup_s: Amount = 0
    minimum_billed_s: Amount = 0

    async def as_body(
        self, context: Context, name: str, choices: Mapping[str, str]
    ) -> tuple[dict[str, Any], list[str]]:
        """Also gives the model's dimensions, which head the columns even where there is no row."""
        roles = (await context.model(name, self.version, self.kind)).predictor.domain.dimensions.roles
        fields = self.model_dump(exclude={"format"})
        prices = {field: fields.pop(field) for field in Prices.model_fields}
        return {**fields, "prices": prices, "space": parse_space(choices, roles)}, list(roles)


class Row(BaseModel):
    """One column for each dimension, then these."""

    model_config = ConfigDict(extra="allow")

    runtime_s: float
    confidence_low_s: float
    confidence_high_s: float
    prediction_low_s: float
    prediction_high_s: float
    time_limit_s: float
    deadline_probability: float | None
    cost: float | None
    cost_unit: CostUnit
    extrapolated: str = Field(description="What lies outside the measured range, separated by spaces.")
    risks: str = Field(description="`failed_before`, `low_memory`, both or neither.")


async def search(context: Context, service: Callable[..., T], name: str, question: ModelSearch) -> T:
    """In a thread if the search is small, else in a child process."""
    served = await context.model(name, question.version, question.kind)
    arguments = (context.db, name, served, context.cache.snapshot.machines, question)
    if len(question.candidates or ()) + given_count(question.space or {}) <= LIGHT_CONFIGURATIONS:
        with suppress(NotLight):
            return await context.run(partial(service, light=True), *arguments)
    return await context.run(service, *arguments, heavy=True)


def flat_body(options: Sequence[Option], cost_unit: str, dimensions: Sequence[str], format: Format) -> bytes | str:
    rows = [flat_row(option, cost_unit) for option in orjson.loads(to_bytes(options))]
    return to_csv([[*dimensions, *COLUMNS], *(row.values() for row in rows)]) if format == "csv" else to_bytes(rows)


def flat_response(body: bytes | str, stem: str) -> Response:
    return csv_download([body], stem) if isinstance(body, str) else JsonResponse(body)
