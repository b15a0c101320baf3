"""Keep a site's totals as its jobs come, and let a large import's runs arrive in parts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

COUNTS = ("jobs", "timed_out", "out_of_memory")
HOURS = [f"{what}_{unit}_hours" for unit in ("core", "gb") for what in ("requested", "used", "wasted")]

SUM_STORED_JOBS = """
    INSERT INTO site_usage
    SELECT site_id, '{field}', coalesce('=' || value, ''), count(*),
        count(*) FILTER (WHERE status = 'timed_out'), count(*) FILTER (WHERE status = 'out_of_memory'),
        sum(core_weight * asked_s), sum(core_weight * ran_s),
        sum(CASE WHEN asked_s > ran_s THEN core_weight * (asked_s - ran_s) ELSE 0 END),
        sum(node_weight * ran_s * asked_gb), sum(node_weight * ran_s * peak_gb),
        sum(CASE WHEN asked_gb > peak_gb THEN node_weight * ran_s * (asked_gb - peak_gb) ELSE 0 END)
    FROM (
        SELECT site_id, {value} AS value, status, coalesce(requested_s, 0) AS asked_s,
            coalesce(requested_memory_gb, 0) AS asked_gb, coalesce(peak_memory_gb, 0) AS peak_gb,
            coalesce(runtime_s, CASE WHEN finished_at > started_at THEN finished_at - started_at END, 0) AS ran_s,
            CASE WHEN requested_s > 0 THEN coalesce(nullif(cores, 0), 1) / 3600.0 ELSE 0 END AS core_weight,
            CASE WHEN requested_memory_gb > 0 AND peak_memory_gb > 0
                THEN coalesce(nullif(nodes, 0), 1) / 3600.0 ELSE 0 END AS node_weight
        FROM site_jobs WHERE stage = 1
    ) AS ran
    GROUP BY site_id, value
"""


def upgrade() -> None:
    op.create_table(
        "site_usage",
        sa.Column("site_id", sa.Integer, sa.ForeignKey("sites.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("field", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in COUNTS),
        *(sa.Column(name, sa.Double, nullable=False) for name in HOURS),
    )
    for field in ("user", "queue"):
        op.execute(SUM_STORED_JOBS.format(field=field, value=f'"{field}"'))
    op.create_index("site_jobs_listed_by_user", "site_jobs", ["site_id", "user", "sequence"])
    op.create_table(
        "arrivals",
        sa.Column("sequence", sa.Integer, primary_key=True),
        sa.Column("import_id", sa.Text, sa.ForeignKey("imports.id", ondelete="CASCADE"), nullable=False),
        sa.Column("workload_id", sa.Integer, sa.ForeignKey("workloads.id", ondelete="CASCADE"), nullable=False),
        sa.Column("runs", sa.LargeBinary, nullable=False),
    )
