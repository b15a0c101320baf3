"""Add sites and their jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_AMOUNTS = ("cores", "gpus", "requested_s", "requested_memory_gb", "applied_s", "applied_memory_gb")
_TIMES = ("submitted_at", "started_at", "finished_at")
_OUTCOMES = ("runtime_s", "peak_memory_gb")


def upgrade() -> None:
    op.create_table(
        "sites",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("jobs", "sequence", "generation")),
        *(sa.Column(name, sa.Double) for name in ("newest_at", "newest_submitted_at")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "site_jobs",
        sa.Column("site_id", sa.Integer, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("stage", sa.SmallInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("id", "status")),
        *(sa.Column(name, sa.Text) for name in ("user", "name", "queue")),
        *(sa.Column(name, sa.BigInteger) for name in ("nodes", "input_bytes")),
        *(sa.Column(name, sa.Double) for name in (*_AMOUNTS, *_TIMES, *_OUTCOMES)),
    )
    op.create_index("site_jobs_by_id", "site_jobs", ["site_id", "id"])
    op.create_index("site_jobs_by_time", "site_jobs", ["site_id", "stage", "at", "sequence"])
    op.create_index("site_jobs_by_user", "site_jobs", ["site_id", "stage", "user", "at", "sequence"])
