"""Throwaway PostgreSQL servers and databases."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import sqlalchemy as sa

from tests.support.waiting import free_port


def find_binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class PostgresServer:
    """A cluster of its own on loopback, which a test may stop and start."""

    def __init__(self, binaries, parent=None):
        self.binaries = binaries
        self.folder = Path(tempfile.mkdtemp(prefix="runcast-postgres-", dir=parent))
        self.port = free_port()
        # With a password, so that code that loses a part of the URL fails.
        password = uuid.uuid4().hex
        (self.folder / "password").write_text(password)
        self.url = f"postgresql://postgres:{password}@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
            shutil.chown(self.folder / "password", self.user)
        access = ("--auth=scram-sha-256", "--username=postgres", "--pwfile=password")
        self._run("initdb", *access, "--no-sync", "--encoding=UTF8")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def hung(self):
        """Every process of the server is stopped by SIGSTOP, and continued at the end."""
        postmaster = psutil.Process(int((self.folder / "data" / "postmaster.pid").read_text().split()[0]))
        with ExitStack() as stack:
            postmaster.suspend()
            stack.callback(postmaster.resume)
            for child in postmaster.children():
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
                    stack.callback(child.resume)
            yield

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.binaries / program, *arguments, "-D", self.folder / "data"]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def scratch_database(server_url):
    server = sa.make_url(server_url).set(drivername="postgresql")
    name = f"runcast_test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server.render_as_string(hide_password=False), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield server.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
