"""What a running API process holds, and how routes reach it."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Query, Request

from runcast.process.sandbox import Sandbox
from runcast.process.settings import Settings
from runcast.services.paging import MAX_PAGE_SIZE, Paging
from runcast.services.serving.model_cache import ModelCache, Served
from runcast.services.sites.cache import RememberedSite, SiteCache
from runcast.store.migrate import open_database

T = TypeVar("T")


class Context:
    def __init__(self, settings: Settings, sandbox: Sandbox | None = None) -> None:
        """Heavy requests run in `sandbox`, or else in one with the limits of `settings`."""
        self.settings = settings
        self.db = open_database(settings.database_url)
        self.cache = ModelCache(self.db)
        self.sites = SiteCache(self.db)
        limits = (settings.heavy_requests, settings.request_timeout_s, settings.request_memory_mb)
        self._sandbox = sandbox or Sandbox(*limits, warm_up="runcast.api.context:warm_up")
        # Heavy requests wait here, not in the threads that light ones need.
        self._heavy_turns = CapacityLimiter(settings.heavy_requests)

    async def run(self, function: Callable[..., T], *arguments: Any, heavy: bool = False) -> T:
        """In a thread or, if `heavy`, in a child process, where it cannot hold up predictions."""
        if heavy:
            return await to_thread.run_sync(self._sandbox.call, function, *arguments, limiter=self._heavy_turns)
        return await to_thread.run_sync(function, *arguments)

    async def model(self, name: str, version: int | None = None, kind: str | None = None) -> Served:
        return self.cache.peek(name, version, kind) or await self.run(self.cache.model, name, version, kind)

    async def site(self, name: str) -> RememberedSite:
        return self.sites.peek(name) or await self.run(self.sites.refresh, name)

    async def catch_up(self) -> None:
        """Call after a change, so that whoever is told of it sees it in the next prediction."""
        await self.run(self.cache.catch_up)

    def close(self) -> None:
        self._sandbox.close()
        self.cache.close()
        self.sites.close()
        self.db.close()


def warm_up() -> None:
    """Importing this module has already loaded most of what heavy requests need."""


async def _paging(cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 100) -> Paging:
    return Paging(cursor, limit)


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Paged = Annotated[Paging, Depends(_paging)]
