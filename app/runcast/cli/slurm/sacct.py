"""Running sacct."""

import os
import re
import subprocess
from datetime import UTC, datetime, timedelta

from runcast.common.errors import Invalid, Unavailable
from runcast.notation.slurm import SACCT_COLUMNS

_PATIENCE_S = 1800
_IDS_AT_A_TIME = 5000
# No job's name holds this delimiter by accident.
_RECORDS = ("--delimiter=\x1f", "--noconvert", f"--format={SACCT_COLUMNS}")
_ENVIRONMENT = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
# A member of an array is asked for alone, and a range of members or a component by its whole job.
_ENDED = re.compile(rb"^(\d+(?:_\d+)?)[^|]*\|(\d+)$", re.MULTILINE)


def jobs_during(start: datetime, end: datetime) -> bytes:
    return _sacct(*_RECORDS, "--duplicates", *_period(start, end))


def jobs_in_flight() -> bytes:
    return _sacct(*_RECORDS, "--allocations", "--state=PENDING,RUNNING,SUSPENDED")


def ids_of_ended(start: datetime, end: datetime) -> list[list[str]]:
    """Of the jobs that ended in a period, in batches for `whole_jobs`."""
    listed = _ENDED.findall(_sacct("--allocations", "--format=JobID,End", *_period(start, end)))
    ids = list(dict.fromkeys(job_id.decode() for job_id, ended in listed if int(ended) <= end.timestamp()))
    return [ids[at : at + _IDS_AT_A_TIME] for at in range(0, len(ids), _IDS_AT_A_TIME)]


def whole_jobs(ids: list[str]) -> bytes:
    """Asked for a period, sacct omits the steps that ended before it, and one of those may have had the peak."""
    return _sacct(*_RECORDS, "--duplicates", f"--jobs={','.join(ids)}")


def _period(start: datetime, end: datetime) -> list[str]:
    # sacct counts whole seconds.
    moments = {"start": start, "end": end + timedelta(seconds=1)}
    return [f"--{name}time={moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" for name, moment in moments.items()]


def _sacct(*arguments: str) -> bytes:
    command = ["sacct", "--allusers", "--parsable2", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | _ENVIRONMENT, timeout=_PATIENCE_S)
    except FileNotFoundError:
        raise Invalid("sacct is not on the PATH. Run this on a host of the Slurm cluster.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"sacct did not answer within {_PATIENCE_S} s.") from None
    if done.returncode or not done.stdout:
        raise Unavailable(f"sacct failed: {done.stderr.decode(errors='replace').strip()[-300:]}")
    return done.stdout
