"""/docs: the OpenAPI document as a page, with a form to try each route."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from runcast.api.access import Reader
from runcast.dashboard.rendering import page_router, render
from runcast.dashboard.schemas import Field, Schemas

router = page_router()

JSON = "application/json"


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    summary: str
    description: str
    # Each with its place: "path" or "query".
    parameters: list[tuple[str, Field]]
    takes_file: bool
    body: list[Field]
    example: str | None
    status: str
    answer: list[Field]


@router.get("/docs")
def show_reference(_: Reader, request: Request) -> Response:
    document = request.app.openapi()
    schemas = Schemas(document["components"]["schemas"])
    groups: dict[str, list[Operation]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tag = operation.get("tags", ["other"])[0]
            groups.setdefault(tag, []).append(_describe(schemas, method.upper(), path, operation))
    return render(request, "reference.html", info=document["info"], groups=groups)


def _describe(schemas: Schemas, method: str, path: str, operation: Mapping[str, Any]) -> Operation:
    accepted = operation.get("requestBody", {}).get("content", {})
    body = accepted.get(JSON, {}).get("schema")
    status, response = next(iter(operation["responses"].items()))
    return Operation(
        id=operation["operationId"],
        method=method,
        path=path,
        summary=operation["summary"].capitalize(),
        description=operation.get("description", ""),
        parameters=[_parameter(schemas, each) for each in operation.get("parameters", ())],
        takes_file=bool(accepted) and body is None,
        body=schemas.fields(body or {}),
        example=None if body is None else json.dumps(schemas.example(body), indent=2),
        status=status,
        answer=schemas.fields(response.get("content", {}).get(JSON, {}).get("schema", {})),
    )


def _parameter(schemas: Schemas, parameter: Mapping[str, Any]) -> tuple[str, Field]:
    schema = {"description": parameter.get("description", ""), **parameter["schema"]}
    return parameter["in"], schemas.field(parameter["name"], schema, parameter.get("required", False))
