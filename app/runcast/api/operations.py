"""/healthz and /readyz"""

from fastapi import APIRouter, Request

from runcast.api.context import context_of

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def check_alive() -> dict[str, str]:
    """The process is up. It stays so without the database, since predictions come from memory."""
    return {"status": "alive"}


@router.get("/readyz")
def check_ready(request: Request) -> dict[str, str]:
    """The database answers, and this process is up to date with it."""
    context_of(request).cache.refresh()
    return {"status": "ready"}
