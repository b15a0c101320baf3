"""Index runs by time and a site's jobs by name and status, total its names, and let replaced runs be set aside."""

import sqlalchemy as sa
from alembic import context, op

revision = "0007"
down_revision = "0006"

UNSUCCESSFUL, EMPTIED = sa.text("status != 'succeeded'"), sa.text("jobs = 0")
NAME = "substr(name, 1, 500)"


def upgrade() -> None:
    op.create_index("runs_in_time", "runs", ["workload_id", sa.text("coalesce(finished_at, created_at)"), "sequence"])
    op.create_index("site_jobs_listed_by_name", "site_jobs", ["site_id", sa.text(NAME), "sequence"])
    op.create_index(
        "site_jobs_unsuccessful",
        "site_jobs",
        ["site_id", "status", "sequence"],
        postgresql_where=UNSUCCESSFUL,
        sqlite_where=UNSUCCESSFUL,
    )
    op.execute(context.script.get_revision(down_revision).module.SUM_STORED_JOBS.format(field="name", value=NAME))
    worst_first = [sa.column("wasted_core_hours").desc(), sa.column("wasted_gb_hours").desc(), "key"]
    op.create_index("site_usage_worst_first", "site_usage", ["site_id", "field", *worst_first])
    op.create_index("site_usage_emptied", "site_usage", ["site_id"], postgresql_where=EMPTIED, sqlite_where=EMPTIED)
    op.add_column("arrivals", sa.Column("aside_until", sa.DateTime(timezone=True)))
