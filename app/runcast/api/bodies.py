"""Limits on request bodies, and reading the large ones."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runcast.common.errors import TooLarge

MB = 2**20
MAX_BODY_BYTES = 1 * MB
MAX_BULK_BODY_BYTES = 64 * MB
MAX_FILE_BYTES = 4096 * MB
# A body past this takes milliseconds to work through, which is long for a prediction to wait.
HEAVY_BODY_BYTES = 16 * 2**10


class BodyLimitMiddleware:
    """Holds a body to MAX_BODY_BYTES, unless its route reads it through this module."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        declared, received = int(Headers(scope=scope).get("content-length", 0)), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            _check(declared, scope)
            message = await receive()
            received += len(message.get("body", b""))
            _check(received, scope)
            return message

        return await self.app(scope, receive_within_limit, send)


async def bulk_body(request: Request) -> bytes:
    """Unparsed, so that a large one can be parsed in another process."""
    request.scope["body_limit"] = MAX_BULK_BODY_BYTES
    return await request.body()


@asynccontextmanager
async def uploaded_file(request: Request) -> AsyncIterator[Path]:
    request.scope["body_limit"] = MAX_FILE_BYTES
    with NamedTemporaryFile(prefix="runcast-upload-") as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.flush()
        yield Path(file.name)


def _check(size: int, scope: Scope) -> None:
    if size > (limit := scope.get("body_limit", MAX_BODY_BYTES)):
        raise TooLarge(f"The body is over this route's limit of {limit // MB} MB. Send it in parts.")
