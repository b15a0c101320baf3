from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from runcast.common.errors import Conflict, Invalid, Unavailable
from runcast.store.migrate import VERSION_TABLE, open_database
from tests.support.waiting import free_port


# SQLite's are not compared, but PostgreSQL's are.
@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_alembic_command_builds_the_tables_that_the_code_declares(database_url, monkeypatch):
    monkeypatch.setenv("RUNCAST_DATABASE_URL", database_url)
    config = Config(Path(__file__).parents[2] / "alembic.ini")
    with pytest.raises(CommandError, match="not up to date"):
        command.check(config)
    command.upgrade(config, "head")
    command.check(config)


def test_starting_together_migrates_once(database_url):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(open_database, [database_url] * 4))
    with opened[0].read() as session:
        assert session.scalar(sa.text("SELECT count(*) FROM revision")) == 1
    for db in opened:
        db.close()


def test_a_database_from_a_later_release_is_refused(db, database_url):
    with db.write() as session:
        session.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer than this Runcast"):
        open_database(database_url)


def test_an_unreachable_database_is_named_without_its_password():
    with pytest.raises(Unavailable, match="Cannot open the database") as caught:
        open_database(f"postgresql://runcast:hunter2@127.0.0.1:{free_port()}/runcast")
    assert "hunter2" not in caught.value.detail


@pytest.mark.parametrize("url", ["nonsense", "mysql://localhost/runcast", "sqlite://"])
def test_a_url_that_names_no_usable_database_is_refused(url):
    with pytest.raises(Invalid, match="RUNCAST_DATABASE_URL"):
        open_database(url)
