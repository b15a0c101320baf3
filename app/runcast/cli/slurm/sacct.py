"""Running sacct."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from typing import IO

from runcast.common.errors import Invalid, Unavailable
from runcast.notation.slurm import SACCT_COLUMNS

_PATIENCE_S = 1800
# No job's name holds this delimiter by accident.
_COMMAND = ("sacct", "--allusers", "--duplicates", "--parsable2", "--delimiter=\x1f", "--noconvert")
_ENVIRONMENT = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


def write_accounting(start: datetime, end: datetime, into: IO[bytes]) -> bool:
    """Writes every job that waited or ran in that period, and tells whether there was any."""
    # sacct counts whole seconds.
    period = {"start": start, "end": end + timedelta(seconds=1)}
    window = [f"--{name}time={moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" for name, moment in period.items()]
    command, environment = [*_COMMAND, f"--format={SACCT_COLUMNS}", *window], os.environ | _ENVIRONMENT
    try:
        done = subprocess.run(command, stdout=into, stderr=subprocess.PIPE, env=environment, timeout=_PATIENCE_S)
    except FileNotFoundError:
        raise Invalid("sacct is not on the PATH. Run this on a host of the Slurm cluster.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"sacct did not answer within {_PATIENCE_S} s.") from None
    into.seek(0)
    if done.returncode or not into.readline():
        raise Unavailable(f"sacct failed: {done.stderr.decode(errors='replace').strip()[-300:]}")
    has_jobs = bool(into.readline().strip())
    into.seek(0)
    return has_jobs
