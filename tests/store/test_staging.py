from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from runcast.common.errors import Conflict, Invalid, Unavailable
from runcast.formats.options import ImportOptions
from runcast.modeling.dimensions import Dimensions
from runcast.services.paging import Paging
from runcast.services.runs import arrivals, imports, ingest, queries, undo
from runcast.services.workloads import delete_workload, put_workload, show_workload
from runcast.store import removal, staging
from runcast.store.copying import copy_database
from runcast.store.database import Database, now
from runcast.store.migrate import open_database
from runcast.store.runs import HAPPENED_AT
from runcast.store.tables import Arrival, Run, Workload


@pytest.fixture
def db(sqlite_url, monkeypatch):
    monkeypatch.setattr(staging, "_CHUNK", 4)
    monkeypatch.setattr(staging, "_CHUNKS_AT_ONCE", 2)
    monkeypatch.setattr(arrivals, "_LOCK_HELD_S", 0)
    monkeypatch.setattr(arrivals, "_STALLED_AFTER_S", 0)
    monkeypatch.setattr(Database, "give_way", lambda _: None)
    with closing(open_database(sqlite_url)) as opened:
        yield opened


@pytest.fixture
def store(db, tmp_path):
    def store(jobs, runtimes=range(10, 15)):
        (path := tmp_path / "file").write_text(
            "job,vms,runtime_s\n" + "".join(f"{j},1,{t}\n" for t in runtimes for j in jobs)
        )
        return imports.import_groups(db, path, "job", "", ImportOptions()).import_id

    return store


def post(db, name):
    ingest.post_runs(db, name, b'{"config": {"vms": 1}, "runtime_s": 9}')


def runtimes(db):
    """By workload, in the order stored. Those that no workload has are under None."""
    query = sa.select(Workload.name, Run.runtime_s).outerjoin_from(Run, Workload, Workload.id == Run.workload_id)
    found = {}
    with db.read() as session:
        for name, runtime_s in session.execute(query.order_by(Run.sequence)):
            found.setdefault(name, []).append(runtime_s)
    return found


def test_posts_pass_while_an_import_is_written_and_see_none_of_it(db, store, monkeypatch):
    post(db, "old")
    seen = []
    monkeypatch.setattr(db, "give_way", lambda: (post(db, "other"), seen.append(runtimes(db))))
    import_id = store(["a", "old", "b"])
    assert [(each.keys(), each["old"]) for each in seen] == [({"old", "other", None}, [9])] * 3
    five = [10, 11, 12, 13, 14]
    assert runtimes(db) == {"a": five, "b": five, "old": [9, *five], "other": [9] * 3}
    undo.undo_import(db, import_id)
    assert runtimes(db) == {"old": [9], "other": [9] * 3}


def test_a_workload_that_is_created_meanwhile_gets_the_runs_once(db, store, monkeypatch):
    waiting = ["a"]
    monkeypatch.setattr(db, "give_way", lambda: waiting and post(db, waiting.pop()))
    store(["a"])
    assert runtimes(db) == {"a": [9, 10, 11, 12, 13, 14]}


def test_what_a_killed_import_leaves_joins_no_workload_and_is_swept(db, store, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(db, "give_way", lambda: 1 / 0)
        killed.setattr(staging, "_remove_unclaimed", lambda *_: None)
        with pytest.raises(ZeroDivisionError):
            store(["a"])
    post(db, "a")
    store(["b"])
    assert (runtimes(db)["a"], len(runtimes(db)[None])) == ([9], 4)
    monkeypatch.setattr(staging, "_ABANDONED_AFTER", timedelta(0))
    store(["c"])
    assert runtimes(db).keys() == {"a", "b", "c"}


def test_posts_pass_while_many_runs_join_a_stored_workload(db, store, monkeypatch):
    post(db, "old")
    monkeypatch.setattr(db, "give_way", lambda: post(db, "old"))
    import_id = store(["old"], range(10, 20))
    assert runtimes(db) == {"old": [9, 10, 11, 12, 13, 9, 14, 15, 16, 17, 9, 18, 19, 9]}
    assert show_workload(db, "old").runs == 14
    assert undo.undo_import(db, import_id).removed == 10
    assert runtimes(db) == {"old": [9] * 4}


def test_a_run_that_is_posted_before_it_arrives_is_stored_once(db, tmp_path, monkeypatch):
    post(db, "old")
    (path := tmp_path / "file").write_text("id,vms,runtime_s\n" + "".join(f"r{t},1,{t}\n" for t in range(10, 19)))
    posted = b'{"id": "r18", "config": {"vms": 1}, "runtime_s": 18}'
    monkeypatch.setattr(db, "give_way", lambda: ingest.post_runs(db, "old", posted))
    imports.import_file(db, "old", path, ImportOptions())
    assert sorted(runtimes(db)["old"]) == list(range(9, 19))
    assert show_workload(db, "old").runs == 10


def test_undated_runs_that_arrive_keep_their_place_in_time(db, tmp_path):
    post(db, "old")
    rows = (f"1,{day},{f'2026-01-{day}' if day % 2 else ''}\n" for day in range(11, 22))
    (path := tmp_path / "file").write_text("vms,runtime_s,finished_at\n" + "".join(rows))
    imports.import_file(db, "old", path, ImportOptions())
    with db.read() as session:
        assert session.scalars(sa.select(Run.runtime_s).order_by(HAPPENED_AT)).all() == [*range(11, 22), 9]


def test_posts_pass_while_an_import_is_undone_and_all_stay(db, store, monkeypatch):
    post(db, "a")
    import_id = store(["a", "b"], range(10, 20))
    monkeypatch.setattr(removal, "_CHUNK", 4)
    monkeypatch.setattr(db, "give_way", lambda: post(db, "a"))
    assert undo.undo_import(db, import_id) == undo.Undone(removed=20, deleted_workloads=["b"])
    assert runtimes(db) == {"a": [9] * 5}
    assert show_workload(db, "a").runs == 5


def test_an_import_that_comes_during_an_undo_keeps_all_its_runs(db, store, monkeypatch):
    import_id, waiting = store(["a"], range(10, 30)), [range(12, 25)]
    monkeypatch.setattr(removal, "_CHUNK", 4)
    monkeypatch.setattr(db, "give_way", lambda: waiting and store(["a"], waiting.pop()))
    undo.undo_import(db, import_id)
    assert sorted(runtimes(db)["a"]) == list(range(12, 25))
    assert show_workload(db, "a").runs == 13


def test_an_import_that_is_always_overtaken_is_told_to_try_again(db, store, monkeypatch):
    post(db, "a")
    monkeypatch.setattr(imports, "lock_workloads", lambda *_: {})
    with pytest.raises(Unavailable, match="kept changing"):
        store(["a"])
    assert runtimes(db) == {"a": [9]}


def test_posts_pass_while_a_workload_is_deleted(db, store, monkeypatch):
    store(["a"], range(10, 20))
    monkeypatch.setattr(removal, "_CHUNK", 4)
    monkeypatch.setattr(db, "give_way", lambda: post(db, "other"))
    delete_workload(db, "a")
    assert runtimes(db) == {"other": [9, 9]}


class TestReplacingALargeImport:
    @pytest.fixture
    def replace(self, db, tmp_path, monkeypatch):
        """Ten runs, of which one is excluded, with a reading that has another dimension."""
        rows = (f"r{t},1,{t % 2 + 1},2026-01-{t}T10:00:00,{t}\n" for t in range(10, 20))
        (path := tmp_path / "file").write_text("id,vms,cores,finished_at,runtime_s\n" + "".join(rows))
        first = imports.import_file(db, "a", path, ImportOptions(ignore=["cores"])).import_id
        queries.set_exclusion(db, "a", "r13", True, "a disk failed")
        monkeypatch.setattr(removal, "_CHUNK", 3)
        return lambda: imports.import_file(db, "a", path, ImportOptions(replace=first))

    def runs(self, db):
        listed = queries.list_runs(db, "a", Paging()).items
        assert show_workload(db, "a").runs == len(listed)
        return listed

    def assert_replaced(self, db):
        expected = [(f"r{t}", t % 2 + 1, t == 13) for t in range(10, 20)]
        assert [(run.id, run.config["cores"], run.excluded) for run in self.runs(db)] == expected
        with db.read() as session:
            assert not session.scalars(sa.select(Arrival)).all()

    def test_lets_posts_and_other_imports_pass(self, db, store, replace, monkeypatch):
        left = []
        monkeypatch.setattr(db, "give_way", lambda: (store(["b"], [30 + len(left)]), left.append(len(self.runs(db)))))
        replace()
        assert left[:3] == [8, 5, 3]
        self.assert_replaced(db)

    def test_that_fails_leaves_the_runs_as_they_were(self, db, replace, monkeypatch):
        before = self.runs(db)
        monkeypatch.setattr(imports, "take_back", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            replace()
        assert self.runs(db) == before
        (record,) = undo.list_imports(db, Paging()).items
        assert undo.undo_import(db, record.id) == undo.Undone(removed=10, deleted_workloads=["a"])

    def kill(self, replace, monkeypatch):
        def remove_and_die(*arguments):
            removal.remove_ahead(*arguments)
            raise SystemExit

        with monkeypatch.context() as killed:
            killed.setattr(imports, "set_aside", remove_and_die)
            with pytest.raises(SystemExit):
                replace()

    def test_that_is_killed_has_its_runs_put_back_by_a_worker(self, db, replace, monkeypatch):
        before = self.runs(db)
        self.kill(replace, monkeypatch)
        arrivals.admit_abandoned_arrivals(db)
        assert len(self.runs(db)) == 3
        with db.write() as session:
            session.execute(sa.update(Arrival).values(aside_until=now(session)))
        arrivals.admit_abandoned_arrivals(db)
        assert self.runs(db) == before

    def test_that_is_killed_can_be_sent_again_at_once(self, db, replace, monkeypatch):
        self.kill(replace, monkeypatch)
        replace()
        self.assert_replaced(db)

    def test_has_another_import_into_its_workload_try_again(self, store, replace, monkeypatch):
        """On a conflict, `runcast watch` would skip the log for good."""
        self.kill(replace, monkeypatch)
        with pytest.raises(Unavailable, match="being replaced"):
            store(["a"])

    def test_keeps_a_run_that_is_posted_meanwhile(self, db, replace, monkeypatch):
        waiting = ["a"]
        monkeypatch.setattr(db, "give_way", lambda: waiting and post(db, waiting.pop()))
        with pytest.raises(Invalid, match="cores"):
            replace()
        assert sorted(runtimes(db)["a"]) == list(range(9, 20))


class TestAnImportKilledWhileItsRunsArrive:
    @pytest.fixture(autouse=True)
    def killed(self, db, store, monkeypatch):
        post(db, "old")
        with monkeypatch.context() as killed:
            killed.setattr(db, "give_way", lambda: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                store(["old"], range(10, 20))
        assert runtimes(db) == {"old": [9, 10, 11, 12, 13]}

    def test_is_finished_by_a_worker(self, db):
        arrivals.admit_abandoned_arrivals(db)
        assert runtimes(db) == {"old": list(range(9, 20))}

    def test_is_not_stored_twice_when_sent_again(self, db, store):
        store(["old"], range(10, 20))
        assert runtimes(db) == {"old": list(range(9, 20))}

    def test_can_be_undone(self, db):
        (record,) = undo.list_imports(db, Paging()).items
        undo.undo_import(db, record.id)
        arrivals.admit_abandoned_arrivals(db)
        assert runtimes(db) == {"old": [9]}

    def test_goes_with_its_workload(self, db):
        delete_workload(db, "old")
        arrivals.admit_abandoned_arrivals(db)
        assert runtimes(db) == {}

    def test_holds_off_new_dimensions_and_a_copy(self, db, tmp_path):
        with pytest.raises(Conflict, match="still being stored"):
            put_workload(db, "old", Dimensions({"vms": "parameter"}), True)
        with pytest.raises(Conflict, match="during a large import"):
            copy_database(db.secret_url, f"sqlite:///{tmp_path}/copy.db", 0)
