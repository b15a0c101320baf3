"""Add what a job's production history needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    extend_machines()


def extend_machines() -> None:
    op.add_column("machines", sa.Column("architecture", sa.Text))
    op.add_column("machines", sa.Column("price_source", sa.Text))
    op.add_column("machines", sa.Column("priced_at", MOMENT))
