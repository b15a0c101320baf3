"""The part of a training that runs in a child process."""

from typing import Any

from runcast.common.errors import CannotTrain
from runcast.modeling import kinds
from runcast.modeling.dataset import Dataset
from runcast.modeling.drift.leveling import level
from runcast.modeling.training import train
from runcast.services.training.datasets import History, load_history
from runcast.services.training.jobs import FittedVersions, TrainingJob
from runcast.store.database import Database
from runcast.store.tables import Workload

# The kind that follows any curve, so that what it leaves unexplained is noise or time.
_DRIFT_KIND = "gp"


def warm_up() -> None:
    kinds.import_fitting()


def fit(db: Database, job: TrainingJob) -> FittedVersions:
    with db.read() as session:
        workload = session.get(Workload, job.workload_id)
        if workload is None:
            raise CannotTrain("The workload was deleted.")
        history = load_history(session, workload)
    dataset, shifts = (history.dataset, []) if job.options.get("published") else _leveled(history, job.seed)
    trained = train(dataset, job.kind, job.options, job.seed)
    runs = {**history.summary, "shifts": shifts}
    versions = [({**each.document, "runs": runs}, each.diagnostics) for each in trained.candidates]
    return FittedVersions(versions, trained.best, trained.reason)


def _leveled(history: History, seed: int) -> tuple[Dataset, list[dict[str, Any]]]:
    def fit_curve(dataset: Dataset) -> kinds.Model:
        return kinds.fit_model(_DRIFT_KIND, dataset, kinds.options_type(_DRIFT_KIND)(), seed)

    try:
        leveled = level(history.dataset, history.posted, history.drift_starts, fit_curve)
    except CannotTrain:
        return history.dataset, []
    ids = history.dataset.run_ids
    return leveled.dataset, [{"first_run": ids[shift.start], "factor": shift.factor} for shift in leveled.shifts]
