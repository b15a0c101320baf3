"""Runcast: runtime predictions and capacity planning for data jobs.

>>> runcast.Client().predict("kmeans", vms=4, cpus=2, ram=8, input=5e8).runtime_s
"""

from runcast.client import Client
from runcast.common.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NoModel,
    NotFound,
    RuncastError,
    TooLarge,
    Unauthorized,
    Unavailable,
)

__all__ = [
    "Client",
    "Conflict",
    "Forbidden",
    "Invalid",
    "NoModel",
    "NotFound",
    "RuncastError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]
