"""Add what a job's production history needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    extend_machines()
    extend_monitoring()
    retrain()


def extend_machines() -> None:
    op.add_column("machines", sa.Column("architecture", sa.Text))
    op.add_column("machines", sa.Column("price_source", sa.Text))
    op.add_column("machines", sa.Column("priced_at", MOMENT))


def extend_monitoring() -> None:
    op.add_column("workloads", sa.Column("recent_runs", sa.JSON))
    op.add_column("workloads", sa.Column("recent_runs_revision", sa.BigInteger, nullable=False, server_default="0"))
    with op.batch_alter_table("checks") as checks:
        for column in ("spread", "doubt", "evidence"):
            checks.alter_column(column, nullable=True)


def retrain() -> None:
    """Stored versions keep their answers, so only a new one brings what the models have learnt to do."""
    op.execute("UPDATE workloads SET checks_due = true")
    op.execute(
        "UPDATE workloads SET retrain_wanted = true, first_change_at = created_at, last_change_at = created_at "
        "WHERE auto_train AND pinned_version IS NULL AND chosen_version IS NOT NULL"
    )
