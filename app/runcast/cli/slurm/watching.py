"""`runcast watch sacct`: keeps a site current from Slurm's accounting."""

from datetime import UTC, datetime, timedelta
from io import BytesIO

from runcast.cli import output
from runcast.cli.commands.sites import show_stored
from runcast.cli.slurm import sacct
from runcast.client import Client

_FIRST_REACH = timedelta(days=30)
# A cluster may limit the period that sacct asks for, and slurmdbd how large an answer it gives.
_WINDOW = timedelta(days=1)
# Records reach the accounting late when it is busy.
_OVERLAP = timedelta(minutes=15)


class SacctWatch:
    """Keeps no state of its own: it starts where the site's jobs end."""

    def __init__(self, client: Client, site: str) -> None:
        self._client, self._site = client, site
        self._seen_until: datetime | None = None

    def poll(self) -> None:
        now = datetime.now(UTC)
        start = min(self._seen_until or self._newest_submission() or now - _FIRST_REACH, now) - _OVERLAP
        while start < now:
            end = min(start + _WINDOW, now)
            for ids in sacct.ids_of_ended(start, end):
                self._send(f"Ended by {output.moment(end)}", sacct.whole_jobs(ids))
            start = self._seen_until = end
        self._send("In flight", sacct.jobs_in_flight())

    def _newest_submission(self) -> datetime | None:
        """All that ended before it have been sent, since jobs are sent in the order of their ends."""
        return self._client.create_site(self._site).newest_submitted_at

    def _send(self, what: str, records: bytes) -> None:
        has_jobs = records.partition(b"\n")[2].strip()
        if has_jobs and ((stored := self._client.import_jobs(self._site, BytesIO(records))).created or stored.updated):
            show_stored(what, self._site, stored)
