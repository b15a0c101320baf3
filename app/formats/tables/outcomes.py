"""How runs ended, in the words of schedulers and of people."""

import re
from collections.abc import Sequence

from app.formats.tables import purposes
from app.formats.tables.numbers import Unreadable, plain_text, read_cells
from app.formats.tables.table import Cell, Table
from app.formats.tables.titles import Title

UNFINISHED = "unfinished"
_WORDS = {
    "succeeded": "succeeded success successful completed complete finished done ok passed pass",
    "failed": "failed failure fail error errored crashed oom outofmemory nodefail bootfail",
    "timed_out": "timedout timeout deadline",
    UNFINISHED: "running pending queued submitted started inprogress cancelled canceled killed aborted skipped "
    "preempted requeued suspended",
}
_STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}
_TRUTH = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}


def read_statuses(table: Table, column: int) -> Sequence[str]:
    """Each a run's status, or UNFINISHED."""
    key = Title.of(table.header[column]).key

    def read(cell: Cell) -> str:
        text = plain_text(cell)
        if key in purposes.EXIT_CODE and re.fullmatch(r"[-\d:]*", text):
            return UNFINISHED if not text else "failed" if text.strip("0:") else "succeeded"
        if key in ("success", "succeeded") and text in _TRUTH:
            return "succeeded" if _TRUTH[text] else "failed"
        if status := _STATUSES.get(re.sub(r" by .*|[\W_]", "", text)):
            return status
        raise Unreadable(
            "does not say how the run ended. Write succeeded, failed or timed_out, or `ignore` the column."
        )

    return read_cells(table, column, read)


def read_flag(cell: Cell) -> bool:
    if (flag := _TRUTH.get(plain_text(cell) or "false")) is None:
        raise Unreadable("is neither true nor false. Correct it, or leave the column out with `ignore`.")
    return flag
