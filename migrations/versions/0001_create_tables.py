"""Create the tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def required(name: str, kind: Any, *others: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *others, nullable=False, **options)


def workload_id(**options: Any) -> sa.Column[Any]:
    return required("workload_id", sa.Integer, sa.ForeignKey("workloads.id", ondelete="CASCADE"), **options)


def upgrade() -> None:
    create_measurements()
    create_models()
    create_operations()


def create_measurements() -> None:
    op.create_table(
        "workloads",
        required("id", sa.Integer, primary_key=True),
        required("name", sa.Text, unique=True),
        required("roles", sa.JSON),
        required("defaults", sa.JSON),
        required("auto_train", sa.Boolean),
        sa.Column("described", sa.JSON),
        required("created_at", MOMENT),
        required("run_count", sa.BigInteger),
        required("last_version", sa.Integer),
        sa.Column("chosen_version", sa.Integer),
        sa.Column("pinned_version", sa.Integer),
        required("untrained_runs", sa.BigInteger),
        required("retrain_wanted", sa.Boolean),
        sa.Column("first_change_at", MOMENT),
        sa.Column("last_change_at", MOMENT),
        required("checks_due", sa.Boolean),
        required("checked_through", sa.BigInteger),
        sa.Column("recent_accuracy", sa.JSON),
        required("drifts", sa.JSON),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "runs",
        required("sequence", SERIAL, primary_key=True),
        required("workload_id", sa.Integer),
        required("id", sa.Text),
        required("config", sa.JSON),
        sa.Column("runtime_s", sa.Double),
        required("status", sa.Text),
        sa.Column("failure_reason", sa.Text),
        sa.Column("finished_at", MOMENT),
        sa.Column("profile", sa.JSON),
        required("imported", sa.Boolean),
        required("excluded", sa.Boolean),
        sa.Column("exclusion_reason", sa.Text),
        required("created_at", MOMENT),
        sa.Column("live_version", sa.Integer),
        sa.UniqueConstraint("workload_id", "id", name="runs_by_id"),
    )
    op.create_index("runs_in_order", "runs", ["workload_id", "sequence"])
    for name, where in {
        "runs_with_profiles": sa.column("profile").is_not(None),
        "runs_excluded": sa.column("excluded") == sa.true(),
        "runs_unsuccessful": sa.column("status") != "succeeded",
    }.items():
        op.create_index(name, "runs", ["workload_id", "sequence"], postgresql_where=where, sqlite_where=where)
    op.create_table(
        "machines",
        required("name", sa.Text, primary_key=True),
        sa.Column("cores", sa.Double),
        sa.Column("memory_gb", sa.Double),
        sa.Column("price_per_hour", sa.Double),
    )


def create_models() -> None:
    op.create_table(
        "trainings",
        required("id", sa.Text, primary_key=True),
        workload_id(index=True),
        required("kind", sa.Text),
        required("options", sa.JSON),
        required("seed", sa.Integer),
        required("automatic", sa.Boolean),
        required("status", sa.Text),
        required("attempts", sa.Integer),
        sa.Column("version", sa.Integer),
        sa.Column("error", sa.Text),
        required("created_at", MOMENT),
        sa.Column("started_at", MOMENT),
        sa.Column("finished_at", MOMENT),
    )
    op.create_index("trainings_by_status", "trainings", ["status", "workload_id"])
    op.create_table(
        "model_versions",
        workload_id(primary_key=True),
        required("version", sa.Integer, primary_key=True),
        required("kind", sa.Text),
        required("options", sa.JSON),
        sa.Column("scores", sa.JSON),
        required("training_id", sa.Text),
        required("created_at", MOMENT),
        required("document", sa.JSON),
        required("diagnostics", sa.JSON),
    )
    op.create_table(
        "promotions",
        required("sequence", SERIAL, primary_key=True),
        workload_id(index=True),
        required("version", sa.Integer),
        required("reason", sa.Text),
        required("created_at", MOMENT),
    )
    op.create_table(
        "checks",
        required("run_sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        workload_id(index=True),
        required("version", sa.Integer),
        required("predicted_s", sa.Double),
        required("percentile", sa.Double),
        required("spread", sa.Double),
        required("doubt", sa.Double),
        required("extrapolated", sa.Boolean),
        required("evidence", sa.Boolean),
    )


def create_operations() -> None:
    op.create_table(
        "api_keys",
        required("id", sa.Integer, primary_key=True),
        required("name", sa.Text),
        required("scope", sa.Text),
        required("secret_hash", sa.Text, unique=True),
        required("created_at", MOMENT),
        sa.Column("revoked_at", MOMENT),
    )
    op.create_table(
        "sign_ins",
        required("token_hash", sa.Text, primary_key=True),
        required("key_id", sa.Integer, sa.ForeignKey("api_keys.id")),
        required("expires_at", MOMENT),
    )
    op.create_table("heartbeats", required("worker_id", sa.Text, primary_key=True), required("beat_at", MOMENT))
    counter = op.create_table(
        "revision", required("id", sa.Integer, primary_key=True), required("number", sa.BigInteger)
    )
    op.bulk_insert(counter, [{"id": 1, "number": 0}])
