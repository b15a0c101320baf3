"""/import: a file's runs, previewed and then stored."""

from typing import Annotated

from fastapi import Query, Request, Response

from runcast.api.access import Reader, Writer
from runcast.api.bodies import uploaded_file
from runcast.api.imports import is_heavy
from runcast.common.errors import RuncastError
from runcast.dashboard.rendering import page_router, render
from runcast.formats.options import ImportOptions
from runcast.services.runs import imports
from runcast.services.runs.imports import Imported, ImportedGroups, WorkloadImport

router = page_router("/import")


class Upload(ImportOptions):
    workload: str = ""
    group_by: str | None = None


@router.get("")
def show_import(_: Reader, request: Request, workload: str = "") -> Response:
    return render(request, "import.html", workload=workload)


@router.post("")
async def import_file(context: Writer, request: Request, upload: Annotated[Upload, Query()]) -> Response:
    """The page's script sends the file as the body, as the API takes it, so a large one is not copied twice."""
    answer: Imported | ImportedGroups
    outcomes: dict[str, WorkloadImport]
    try:
        async with uploaded_file(request) as path:
            db, heavy = context.db, is_heavy(path)
            if upload.group_by:
                answer = await context.run(imports.import_groups, db, path, upload.group_by, "", upload, heavy=heavy)
                outcomes = {group.workload: group for group in answer.workloads}
            else:
                answer = await context.run(imports.import_file, db, upload.workload, path, upload, heavy=heavy)
                outcomes = {upload.workload: answer}
    except RuncastError as problem:
        return render(request, "imported.html", problem)
    return render(request, "imported.html", answer=answer, outcomes=outcomes, dry_run=upload.dry_run)
