"""What tells unrelated programs apart when they share a default name, such as "pyspark-shell"."""

import hashlib
import re
from collections.abc import Iterable, Mapping

_MAIN_CLASS = re.compile(r"--class (?!org\.apache\.spark\.(?:repl|deploy)\.)(\S+)")
_SCRIPT = re.compile(r"(?<![^\s/])([\w.-]+\.(?:py|R))(?!\S)")
_LIBRARIES = re.compile(r"--(py-files|files|conf) \S+")
_DATABRICKS_JOB = re.compile(r"job-\d+(?=-run-)")


def entry_point(properties: Mapping[str, object], system: Mapping[str, object]) -> str | None:
    """The scheduled job, main class or script."""
    if job := _DATABRICKS_JOB.match(str(properties.get("spark.databricks.clusterUsageTags.clusterName"))):
        return job[0]
    command = _LIBRARIES.sub("", str(system.get("sun.java.command"))[:10_000])
    found = _MAIN_CLASS.search(command) or _SCRIPT.search(command)
    return found[1] if found else None


def call_site(stage_name: str) -> str:
    """Without its folder and its line, which change while the program stays."""
    operation, _, place = stage_name[:1000].partition(" at ")
    return f"{operation} {place.rpartition('/')[2].partition(':')[0]}"


def digest(words: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(words)).encode()).hexdigest()[:8]
