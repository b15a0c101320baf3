"""Every failure as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runcast.api.responses import JsonResponse
from runcast.common.errors import RuncastError
from runcast.common.validation import refusal

MEDIA_TYPE = "application/problem+json"

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_ROUTING_FAILURES = {
    404: ("not-found", "There is no such route; a name cannot contain '/'. See /docs."),
    405: ("method-not-allowed", "This route does not take that method. See /docs."),
}


class Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    detail: str


def problem_response(error: RuncastError) -> Response:
    return _response(error.status, error.code, error.detail, error.members, _HEADERS.get(error.status))


def request_refusal(error: RequestValidationError) -> RuncastError:
    return refusal([{**each, "loc": each["loc"][1:]} for each in error.errors()])


def answer_failures_as_problems(app: FastAPI) -> None:
    for kind in (RuncastError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, RuncastError):
        # FastAPI wraps whatever is raised while it reads a body.
        error = error.__cause__
    if isinstance(error, RuncastError):
        return problem_response(error)
    if isinstance(error, RequestValidationError):
        return problem_response(request_refusal(error))
    if isinstance(error, HTTPException) and error.status_code in _ROUTING_FAILURES:
        return _response(error.status_code, *_ROUTING_FAILURES[error.status_code], headers=error.headers)
    if isinstance(error, HTTPException | ClientDisconnect):
        return _response(422, "invalid", "The body cannot be read. Send it whole, as JSON in UTF-8.")
    return _response(500, "internal", "Runcast failed; its log has the cause.")


def _response(
    status: int,
    code: str,
    detail: str,
    members: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    problem = {"type": f"urn:runcast:{code}", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return JsonResponse({**problem, **(members or {})}, status, headers, MEDIA_TYPE)
