"""`runcast watch sacct`: keeps a site current from Slurm's accounting."""

from datetime import UTC, datetime, timedelta
from tempfile import TemporaryFile

from runcast.cli import output
from runcast.cli.commands.sites import show_stored
from runcast.cli.slurm.sacct import write_accounting
from runcast.client import Client
from runcast.common.errors import NotFound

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
            self._send(start, end)
            start = self._seen_until = end

    def _newest_submission(self) -> datetime | None:
        """Not the newest end, since a window also holds jobs that ended long after it."""
        try:
            return self._client.site(self._site).newest_submitted_at
        except NotFound:
            return None

    def _send(self, start: datetime, end: datetime) -> None:
        with TemporaryFile() as records:
            if write_accounting(start, end, records):
                stored = self._client.import_jobs(self._site, records)
                if stored.created or stored.updated:
                    show_stored(f"sacct until {output.moment(end)}", self._site, stored)
