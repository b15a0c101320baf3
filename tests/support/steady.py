"""A site's made-up jobs."""

import random
from datetime import UTC, datetime, timedelta


def steady_jobs(user, name="align", runtime_s=1800, count=60, **fields):
    """Up to an hour ago, each job asked for 4 hours and 16 GB, and used about `runtime_s` and 2 GB."""
    chance, now = random.Random(1), datetime.now(UTC).replace(microsecond=0)
    for number in range(count):
        submitted, took_s = now - timedelta(hours=count - number + 1), round(runtime_s * chance.uniform(0.95, 1.05))
        times = {"submitted_at": submitted, "finished_at": submitted + timedelta(seconds=took_s)}
        yield {
            "id": f"{name[:20]}-{number}",
            "status": "succeeded",
            "user": user,
            "name": name,
            "queue": "cpu",
            "cores": 1,
            "nodes": 1,
            "requested_s": 14400,
            "requested_memory_gb": 16,
            "runtime_s": took_s,
            "peak_memory_gb": round(chance.uniform(1.9, 2.1), 2),
            **{field: moment.isoformat() for field, moment in times.items()},
            **fields,
        }
