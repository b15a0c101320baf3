"""/docs: the OpenAPI document in Swagger UI."""

from fastapi import Request, Response

from runcast.api.access import Reader
from runcast.dashboard.rendering import page_router, render

router = page_router()


@router.get("/docs")
def show_reference(_: Reader, request: Request) -> Response:
    return render(request, "reference.html")
