"""Add what it takes to train less, keep less and hold fewer models in memory."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    extend_workloads()
    op.add_column("runs", sa.Column("profile_dropped", sa.Boolean))
    op.add_column("revision", sa.Column("general", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("trainings", sa.Column("host", sa.Text))
    op.create_index("trainings_in_order", "trainings", ["workload_id", "id"])
    op.drop_index("ix_trainings_workload_id", "trainings")
    op.create_table(
        "training_holds",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
    )


def extend_workloads() -> None:
    op.add_column("workloads", sa.Column("has_news", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE workloads SET has_news = true WHERE first_change_at IS NOT NULL")
    for name in ("skipped_kinds", "asked_kinds"):
        op.add_column("workloads", sa.Column(name, sa.JSON, nullable=False, server_default="[]"))
    op.add_column("workloads", sa.Column("announced_in", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_workloads_announced_in", "workloads", ["announced_in"])
    op.add_column("workloads", sa.Column("kept_before", MOMENT))
    # By the clock that stamped the rows.
    now = datetime.now(UTC) if op.get_bind().dialect.name == "sqlite" else sa.func.clock_timestamp()
    op.execute(sa.table("workloads", sa.column("kept_before", MOMENT)).update().values(kept_before=now))
