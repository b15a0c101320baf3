"""What is believed of a data job before any run: how it scales, and where its curve may bend."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.coordinates import LEVEL, UNSIZED, Coordinates
from runcast.modeling.gp.kernel import Kernel
from runcast.modeling.points import RESOURCE_ROLES

# Of log runtime on each coordinate.
SLOPES = {"nodes": -0.7, "cores": -0.55, "size": 1.0}
SLOPE_DEVIATIONS = {
    "nodes": 0.2,
    "cores": 0.2,
    "memory": 0.15,
    "size": 0.2,
    "total_cores": 0.15,
    "cores_per_size": 0.05,
    "headroom": 0.05,
    "parameter": 0.5,
    UNSIZED: 0.25,
    LEVEL: 3.0,
}
# Of log runtime, by term.
DEVIATIONS = {
    "local": 0.03,
    "joint": 0.3,
    "dimension": 0.15,
    "total_cores": 0.05,
    "headroom": 0.07,
    "label": 0.35,
    "sized_machine": 0.09,
}
# How far one goes along a coordinate before a term has changed its mind. Different labels are 1 apart.
LENGTHS = {"local": 0.05, "joint": 4.0, "joint_label": 3.0, "dimension": 2.5, "headroom": 0.7, "other_label": 0.1}


@dataclass(frozen=True)
class Prior:
    # (f,) the plane expected.
    slopes: Floats
    kernel: Kernel
    # (c,) whether a term is a bend, rather than an offset for each label. Jobs that bend one way tend to in others.
    bends: Floats


def prior(coordinates: Coordinates, all_sized: bool) -> Prior:
    """`all_sized` says whether the catalogue describes each machine type measured."""
    names, machine = coordinates.names, coordinates.machine
    slopes = SLOPES if "nodes" in names else SLOPES | {"cores": SLOPES["nodes"]}
    bends = _bends(coordinates)
    offsets = [
        (DEVIATIONS["sized_machine" if name == machine and all_sized else "label"], {name: LENGTHS["other_label"]})
        for name in coordinates.labels
    ]
    kernel = Kernel(
        len(coordinates.numeric),
        np.square([SLOPE_DEVIATIONS.get(name.partition(":")[0], 0.0) for name in names]),
        np.array([[3 / lengths.get(name, np.inf) ** 2 for name in names] for _, lengths in bends + offsets]),
        np.square([deviation for deviation, _ in bends + offsets]),
    )
    expected = np.array([slopes.get(name, 0.0) for name in names])
    return Prior(expected, kernel, np.repeat([1.0, 0.0], [len(bends), len(offsets)]))


def _bends(coordinates: Coordinates) -> list[tuple[float, dict[str, float]]]:
    """Each term's deviation, and its length scale in each coordinate that it heeds."""
    numeric, labels = coordinates.numeric, coordinates.labels
    parameters = [name for name in numeric if name.startswith("parameter:")]
    dimensions = [name for name in numeric if name in RESOURCE_ROLES] + parameters
    # On the strains, what is special about the hardest configuration measured carries on to those harder still.
    local = [name for name in numeric if name.startswith("strain:")] + parameters + labels
    joint = dict.fromkeys(dimensions, LENGTHS["joint"]) | dict.fromkeys(labels, LENGTHS["joint_label"])
    terms = [(DEVIATIONS["local"], dict.fromkeys(local, LENGTHS["local"])), (DEVIATIONS["joint"], joint)]
    terms += [(DEVIATIONS["dimension"], {name: LENGTHS["dimension"]}) for name in dimensions]
    if "total_cores" in numeric:
        terms.append((DEVIATIONS["total_cores"], {"total_cores": LENGTHS["dimension"]}))
    if "headroom" in numeric:
        # A job slows sharply once its data no longer fit in memory, and each category of job at its own point.
        categories = {name: 3 * LENGTHS["other_label"] for name in labels if name != coordinates.machine}
        terms.append((DEVIATIONS["headroom"], {"headroom": LENGTHS["headroom"]} | categories))
    return terms
