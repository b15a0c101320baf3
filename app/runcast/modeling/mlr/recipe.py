"""One way of running the method, with nothing left to choose."""

from dataclasses import dataclass

from runcast.modeling.mlr.options import Options, Response


@dataclass(frozen=True)
class Recipe:
    options: Options
    response: Response
    # Resources enter by their logarithm, not by the transform that fits best.
    power_law: bool = False

    @property
    def name(self) -> str:
        return "power law" if self.power_law else self.response


def recipes(options: Options) -> list[Recipe]:
    """Those that the options leave open, the safest outside the measured range first."""
    if options.published:
        return [Recipe(options, "log" if options.response == "log" else "linear")]
    every = [Recipe(options, "log"), Recipe(options, "linear")]
    if options.terms is None:
        every.insert(0, Recipe(options, "log", power_law=True))
    return [recipe for recipe in every if options.response in ("auto", recipe.response)]
