from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from runcast.formats.options import ImportOptions
from runcast.services.runs import imports, ingest, undo
from runcast.store import staging
from runcast.store.migrate import open_database
from runcast.store.tables import Run, Workload


@pytest.fixture
def db(sqlite_url, monkeypatch):
    monkeypatch.setattr(staging, "_CHUNK", 4)
    monkeypatch.setattr(staging, "_give_way", lambda: None)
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
    monkeypatch.setattr(staging, "_give_way", lambda: (post(db, "other"), seen.append(runtimes(db))))
    import_id = store(["a", "old", "b"])
    assert [(each.keys(), each["old"]) for each in seen] == [({"old", "other", None}, [9])] * 3
    five = [10, 11, 12, 13, 14]
    assert runtimes(db) == {"a": five, "b": five, "old": [9, *five], "other": [9] * 3}
    undo.undo_import(db, import_id)
    assert runtimes(db) == {"old": [9], "other": [9] * 3}


def test_a_workload_that_is_created_meanwhile_gets_the_runs_once(db, store, monkeypatch):
    waiting = ["a"]
    monkeypatch.setattr(staging, "_give_way", lambda: waiting and post(db, waiting.pop()))
    store(["a"])
    assert runtimes(db) == {"a": [9, 10, 11, 12, 13, 14]}


def test_what_a_killed_import_leaves_joins_no_workload_and_is_swept(db, store, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(staging, "_give_way", lambda: 1 / 0)
        killed.setattr(staging, "_remove_unclaimed", lambda *_: None)
        with pytest.raises(ZeroDivisionError):
            store(["a"])
    post(db, "a")
    store(["b"])
    assert (runtimes(db)["a"], len(runtimes(db)[None])) == ([9], 4)
    monkeypatch.setattr(staging, "_ABANDONED_AFTER", timedelta(0))
    store(["c"])
    assert runtimes(db).keys() == {"a", "b", "c"}
