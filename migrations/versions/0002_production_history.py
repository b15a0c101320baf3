"""Add what a job's production history needs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)


def required(name: str, kind: Any, *others: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *others, nullable=False, **options)


def workload_id(**options: Any) -> sa.Column[Any]:
    return required("workload_id", sa.Integer, sa.ForeignKey("workloads.id", ondelete="CASCADE"), index=True, **options)


def upgrade() -> None:
    extend_workloads()
    create_imports()
    extend_machines()
    extend_monitoring()
    retrain()


def extend_workloads() -> None:
    op.add_column("workloads", required("units", sa.JSON, server_default="{}"))
    op.add_column("workloads", sa.Column("deadline_s", sa.Double))
    op.add_column("workloads", required("tags", sa.JSON, server_default="[]"))
    op.add_column("runs", sa.Column("settings", sa.JSON))
    op.create_table("former_names", required("name", sa.Text, primary_key=True), workload_id())


def create_imports() -> None:
    op.create_table(
        "imports",
        required("id", sa.Text, primary_key=True),
        sa.Column("source", sa.Text),
        required("digest", sa.Text, index=True),
        required("options", sa.JSON),
        required("created_at", MOMENT),
    )
    op.create_table(
        "import_parts",
        required("import_id", sa.Text, sa.ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True),
        workload_id(primary_key=True),
        *(required(name, sa.Integer) for name in ("created", "duplicates", "updated")),
        required("owned", sa.JSON),
        required("held", sa.JSON),
        sa.Column("previous", sa.JSON),
    )
    logged = sa.and_(sa.column("imported") == sa.true(), sa.column("finished_at").is_not(None))
    op.create_index("runs_logged", "runs", ["id"], postgresql_where=logged, sqlite_where=logged)
    op.add_column("workloads", required("import_revision", sa.Integer, server_default="0"))
    op.add_column("workloads", required("from_import", sa.Boolean, server_default=sa.false()))
    op.execute(
        "UPDATE workloads SET from_import = true "
        "WHERE run_count > 0 AND described IS NULL AND CAST(defaults AS TEXT) = '{}' "
        "AND NOT EXISTS (SELECT 1 FROM runs WHERE workload_id = workloads.id AND NOT imported)"
    )


def extend_machines() -> None:
    op.add_column("machines", sa.Column("architecture", sa.Text))
    op.add_column("machines", sa.Column("price_source", sa.Text))
    op.add_column("machines", sa.Column("priced_at", MOMENT))


def extend_monitoring() -> None:
    op.add_column("workloads", sa.Column("recent_runs", sa.JSON))
    op.add_column("workloads", required("recent_runs_revision", sa.BigInteger, server_default="0"))
    with op.batch_alter_table("checks") as checks:
        for column in ("spread", "doubt", "evidence"):
            checks.drop_column(column)


def retrain() -> None:
    """Stored versions keep their answers, so only a new one brings what the models have learnt to do."""
    op.execute("UPDATE workloads SET checks_due = true")
    op.execute(
        "UPDATE workloads SET retrain_wanted = true, first_change_at = created_at, last_change_at = created_at "
        "WHERE auto_train AND pinned_version IS NULL AND chosen_version IS NOT NULL"
    )
