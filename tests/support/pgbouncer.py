"""PgBouncer in transaction mode, in front of a test's PostgreSQL."""

import os
from contextlib import contextmanager

import sqlalchemy as sa

from tests.support.processes import installed, listening
from tests.support.waiting import free_port

# Taking the server's connections in turn brings out whatever relies on getting the same one twice.
_CONFIGURATION = """
[databases]
{url.database} = host={url.host} port={url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
server_round_robin = 1
log_connections = 0
log_disconnections = 0
"""


@contextmanager
def pgbouncer(database_url, folder):
    """Yields the database's URL through it."""
    url, port = sa.make_url(database_url), free_port()
    (folder / "users").write_text(f'"{url.username}" "{url.password}"\n')
    (folder / "pgbouncer.ini").write_text(_CONFIGURATION.format(url=url, port=port))
    # It refuses to run as root.
    folder.chmod(0o755)
    user = "nobody" if os.geteuid() == 0 else None
    with listening([installed("pgbouncer"), "pgbouncer.ini"], port, cwd=folder, user=user):
        yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
