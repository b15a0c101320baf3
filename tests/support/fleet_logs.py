"""Spark logs of nightly jobs."""

import re

from tests.formats.spark_logs import START_MS, Log

_DAY_MS = 86_400_000


def nightly_log(job, night, name=None, ended=True, settings=None, **run):
    """Its id is `app-JOB-NIGHT`. `run` is as for `Log.run`. One that has not `ended` is as Databricks writes it."""
    log = Log(name or f"{job}_2026-03-{night:02}", f"app-{job}-{night}", settings=settings).run([10] * 4, **run)
    content = log.end() if ended else b'{"Event":"DBCEventLoggingListenerMetadata"}\n' + log.content()
    # A History Server lists no log without these.
    others = b'"JVM Information":{},"System Properties":{},"Classpath Entries":{},'
    content = content.replace(b'"Spark Properties"', others + b'"Spark Properties"')
    moments = b"%d\\d{6}" % (START_MS // 10**6)
    return re.sub(moments, lambda found: b"%d" % (int(found[0]) + night * _DAY_MS), content)
