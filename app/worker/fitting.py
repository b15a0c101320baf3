"""The part of a training that runs in a child process."""

from app.errors import CannotTrain
from app.modeling.kinds import import_fitting
from app.modeling.training import train
from app.services.datasets import load_dataset
from app.services.training_steps import Job, Outcome
from app.store.database import Database
from app.store.tables import Workload


def warm_up() -> None:
    import_fitting()


def fit(db: Database, job: Job) -> Outcome:
    with db.read() as session:
        workload = session.get(Workload, job.workload_id)
        if workload is None:
            raise CannotTrain("The workload was deleted.")
        dataset, runs_seen = load_dataset(session, workload)
    trained = train(dataset, job.kind, job.options, job.seed)
    versions = [({**each.document, "runs": runs_seen}, each.diagnostics) for each in trained.candidates]
    return Outcome(versions, trained.best, trained.reason)
