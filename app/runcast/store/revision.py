"""How replicas learn that their memory of models, machines or keys is stale."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.store.tables import Revision


def announce_change(session: Session) -> None:
    """Call last in a transaction: the row stays locked until the commit."""
    session.flush()
    session.execute(sa.update(Revision).values(number=Revision.number + 1))


def current_revision(session: Session) -> int:
    return session.scalars(sa.select(Revision.number)).one()
