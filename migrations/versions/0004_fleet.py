"""Add the fleet's summaries, and mark every workload as due for one."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "fleet_summaries",
        sa.Column("workload_id", sa.Integer, sa.ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("mark", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("deadline_s", "monthly_runs", "shift_factor")),
        sa.Column("shift_since", sa.DateTime(timezone=True)),
        sa.Column("clusters", sa.LargeBinary, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
    )
    op.create_index("fleet_summaries_by_mark", "fleet_summaries", ["mark", "workload_id"])
    op.add_column("workloads", sa.Column("unsummarized", sa.BigInteger))
    op.execute("UPDATE workloads SET unsummarized = 1")
    due = sa.text("unsummarized IS NOT NULL")
    op.create_index("workloads_unsummarized", "workloads", ["id"], postgresql_where=due, sqlite_where=due)
