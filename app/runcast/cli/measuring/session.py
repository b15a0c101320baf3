"""A campaign from start to end: resuming it, stopping it cleanly, and saying what became of its runs."""

import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from runcast.cli import output
from runcast.cli.measuring.campaign import Campaign
from runcast.cli.measuring.journal import Journal
from runcast.common.errors import Unavailable
from runcast.notation import phrases


def conduct(campaign: Campaign, measure: Callable[[], str]) -> dict[str, Any]:
    """The journal goes only once the campaign has ended and the service has every run."""
    journal, link = campaign.journal, campaign.link
    if journal.entries:
        output.note(
            f"Resuming after {phrases.count(len(journal.entries), 'run')}. To start afresh, delete {journal.path}"
        )
    with _interruptible(), _saying_how_to_resume(journal):
        ending = measure()
        link.deliver(campaign.plan.dimensions, journal.entries, insist=True)
        if waiting := len(journal.entries) - link.delivered:
            raise Unavailable(f"The service does not have {phrases.count(waiting, 'run')} yet: it cannot be reached.")
    journal.discard()
    statuses = Counter(entry["run"]["status"] for entry in journal.entries)
    counts = {status: statuses[status] for status in ("succeeded", "failed", "timed_out")}
    return {"workload": link.workload, **counts, "ended": ending}


@contextmanager
def _saying_how_to_resume(journal: Journal) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if journal.entries:
            kept = phrases.count(len(journal.entries), "run")
            output.note(f"Kept {kept} in {journal.path}. Run the same command again to go on.")
        raise


@contextmanager
def _interruptible() -> Iterator[None]:
    """Being told to end, or losing the terminal, acts as Ctrl-C does, and so stops the command that is running."""
    # Under nohup the hang-up is ignored, and stays so.
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
