"""What a column holds, judged by its title and its cells."""

import re
from collections.abc import Sequence

from app.formats.tables.moments import looks_like_moment
from app.formats.tables.table import Cell, tidy
from app.formats.tables.titles import Title
from app.formats.tables.units import SECONDS
from app.modeling.dimensions import RESERVED_NAMES


def _keys(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Titles by their keys, the most telling first.
RUNTIME = (
    _keys("runtime"),
    _keys(
        "duration elapsed elapsedtime walltime wallclock wallclocktime executiontime exectime completiontime compltime "
        "totaltime totalruntime jobruntime jobduration jobtime runningtime runduration timetaken makespan laufzeit"
    ),
    _keys("time took real seconds secs milliseconds ms minutes hours"),
)
FINISH = _keys("finishedat finished finishtime finish endtime endedat ended end enddate completedat completed")
START = _keys("startedat started starttime start startdate")
DATE = _keys("date datetime timestamp rundate createdat")
APPLICATION = _keys("application applicationname app appname job jobname workload benchmark program query name command")
EXIT_CODE = _keys("exitcode exitstatus returncode")
# The fields of a run besides its runtime and its configuration.
RUN_FIELDS = {
    "id": _keys("id runid jobid appid applicationid uuid"),
    "status": (*_keys("status state jobstatus runstatus finalstatus outcome success succeeded"), *EXIT_CODE),
    "finished_at": (*FINISH, *START, *DATE),
    "failure_reason": _keys("failurereason"),
    "excluded": _keys("excluded"),
    "exclusion_reason": _keys("exclusionreason"),
    "profile": _keys("profile"),
}

_COUNTING_WORDS = frozenset(_keys("run number trial rep repeat repetition attempt index row no nr seed"))
_NOTE_WORDS = frozenset(_keys("note notes comment comments remark remarks description message url link log"))
_RESULT_WORDS = frozenset(
    _keys(
        "time runtime duration elapsed latency avg average mean median std stdev stddev peak used usage utilization "
        "cost price throughput speedup efficiency accuracy score result error errors rss predicted measured"
    )
)
_SETTING_WORDS = frozenset(_keys("timeout limit interval window period delay step requested budget zone"))
_ROWS_TO_TELL_AN_ID = 20


def why_no_dimension(title: Title, cells: Sequence[Cell], keys: frozenset[str]) -> str | None:
    """Why a column that nobody spoke for is left out. `keys` are those of all the table's titles."""
    words, first = set(title.words), next((cell for cell in cells if tidy(cell)), "")
    if first == "":
        return "empty"
    if words <= _COUNTING_WORDS or title.words[0] == "unnamed":
        return "a counter"
    if words & _NOTE_WORDS:
        return "a note"
    if looks_like_moment(first) or words & {"date", "timestamp"} or title.key in (*FINISH, *START):
        return "a date"
    is_statistic = re.search("avg$", title.key) or re.sub("(max|min)$", "avg", title.full_key) in keys - {title.key}
    is_outcome = any(title.key in its_keys for its_keys in RUN_FIELDS.values()) and title.key != "profile"
    is_time = title.unit in SECONDS and title.unit not in ("m", "d", "h", "min")
    if is_outcome or title.name in RESERVED_NAMES or is_statistic:
        return "a result of the run"
    if (is_time or words & _RESULT_WORDS) and not words & _SETTING_WORDS:
        return "a result of the run"
    may_be_id = title.words[-1] == "id" or (len(cells) >= _ROWS_TO_TELL_AN_ID and re.match(r"[^\W\d]", tidy(first)))
    return "an id" if may_be_id and len(set(cells)) == len(cells) > 1 else None
