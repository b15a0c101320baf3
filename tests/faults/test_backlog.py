from contextlib import ExitStack, closing

import sqlalchemy as sa

from runcast.services.training.jobs import queue_training, start_training
from runcast.store.migrate import open_database
from runcast.store.tables import Training, Workload
from tests.support.local import LocalService
from tests.support.processes import freeze_next_fit
from tests.support.service import Worker
from tests.support.waiting import eventually


def test_users_trainings_go_before_automatic_ones_which_then_all_run(database_url):
    """The workloads have no runs, so each training fails as soon as it has had its turn."""
    with closing(open_database(database_url)) as db, ExitStack() as stack:
        with LocalService(database_url, worker=False) as service:
            names = [service.declare().rpartition("/")[2] for _ in range(25)]
        with db.write() as session:
            for workload in session.scalars(sa.select(Workload)).all():
                queue_training(db, session, workload, "auto", {}, automatic=True)

        def started():
            with db.read() as session:
                begun = sa.select(Training.id).where(Training.started_at.is_not(None))
                return session.scalars(begun.order_by(Training.started_at)).all()

        before_any_worker = start_training(db, names[-1], "mlr", {}).id
        worker = stack.enter_context(Worker(database_url, concurrent_trainings=1))
        eventually(lambda: len(started()) >= 3)
        child = freeze_next_fit(worker)
        asked = {start_training(db, name, "mlr", {}).id for name in (names[0], names[0], names[10])}
        ahead = len(set(started()) - asked)
        child.resume()
        # Sooner than jobs that were held back would return by themselves.
        eventually(lambda: len(started()) == 29, timeout_s=55)
        order = started()
        assert order[0] == before_any_worker
        assert ahead < 25
        # One automatic training may have been taken, but not begun, when the users asked.
        assert asked <= set(order[: ahead + 4])
