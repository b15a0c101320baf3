"""What a run costs: billed hours times the cluster's hourly price."""

from collections.abc import Mapping, Sequence

import numpy as np

from runcast.common.arrays import Floats
from runcast.common.errors import Invalid, quote
from runcast.modeling.domain import Domain, MachineSize
from runcast.modeling.points import Points
from runcast.notation.units import billed_hours
from runcast.planning.answers import CostUnit
from runcast.planning.questions import Prices


class Tariff:
    """Prices points of `domain`, all in one unit. `gap` says why some cost NaN, if any do."""

    def __init__(self, domain: Domain, listed: Mapping[str, float], prices: Prices) -> None:
        self._domain, self._prices = domain, prices
        name = domain.dimensions.named("machine")
        self._column = domain.names.index(name) if name else None
        types = domain.labels[name] if name else []
        self._listed = np.array([listed.get(label, np.nan) for label in types])
        unlisted = [label for label in types if label not in listed]
        self._has_unit_prices = (prices.node_hour, prices.core_hour, prices.gb_hour) != (None, None, None)
        self.unit: CostUnit = "price"
        self.gap: str | None = None
        # The types for which the catalogue's price takes the place of unit prices that were given.
        self.overruled: str | None = None
        if self._has_unit_prices:
            self.overruled = _some([label for label in types if label in listed]) or None
            self._check_memory_is_known()
            self._note_gap(self._lacking("cores", unlisted) if prices.core_hour else [], "cores")
            self._note_gap(self._lacking("memory", unlisted) if prices.gb_hour else [], "memory_gb")
        elif len(unlisted) < len(types):
            self._note_gap(unlisted, "price_per_hour", ", give unit prices")
        elif prices.cluster_hour is None:
            self._count_hours(types)
        else:
            self._has_unit_prices = True

    def cost(self, points: Points, runtime_s: Floats) -> Floats:
        hours: Floats = billed_hours(runtime_s, self._prices.startup_s, self._prices.minimum_billed_s, np.maximum)
        with np.errstate(over="ignore"):
            return hours * self.hourly(points)

    def hourly(self, points: Points) -> Floats:
        if self.unit != "price":
            return points.total_cores if self.unit == "core_hours" else points.nodes
        prices = self._prices
        per_node = np.full(len(points), (prices.node_hour or 0.0) if self._has_unit_prices else np.nan)
        for price, amounts in ((prices.core_hour, points.cores), (prices.gb_hour, points.memory)):
            if price:
                per_node += price * amounts
        if self._column is not None:
            listed = self._listed[points.values[:, self._column].astype(np.intp)]
            per_node = np.where(np.isnan(listed), per_node, listed)
        hourly: Floats = points.nodes * per_node + (prices.cluster_hour or 0.0)
        return hourly

    def _count_hours(self, types: Sequence[str]) -> None:
        unsized = self._lacking("cores", types)
        # Hours of one machine type compare, whatever its size.
        self.unit = "node_hours" if unsized and len(types) == 1 else "core_hours"
        if self.unit == "core_hours":
            self._note_gap(unsized, "cores or price_per_hour")

    def _check_memory_is_known(self) -> None:
        if self._prices.gb_hour and self._column is None and not self._domain.dimensions.named("memory"):
            raise Invalid("prices.gb_hour: the workload has no memory or machine dimension. Price it by node_hour.")

    def _lacking(self, role: str, types: Sequence[str]) -> list[str]:
        if role in self._domain.dimensions.roles.values():
            return []
        sizes = {label: self._domain.machines.get(label, MachineSize()) for label in types}
        return [label for label, size in sizes.items() if (size.cores if role == "cores" else size.memory_gb) is None]

    def _note_gap(self, types: Sequence[str], field: str, alternative: str = "") -> None:
        if types:
            self.gap = (
                f"The catalogue has no {field} for {_some(types)}, so the cost there is unknown. "
                f"Add it with `PUT /v1/machines/NAME`{alternative}, or leave the type out."
            )


def _some(types: Sequence[str]) -> str:
    return ", ".join(map(quote, types[:5])) + (", ..." if len(types) > 5 else "")
