"""A fitted `hybrid` carries the simulator's curve as a table, so it is served as `svr` is."""

from runcast.modeling.svr.model import load

__all__ = ["load"]
