"""A browser's sign-in: a random token that stands for a key, so that the key itself is never kept in a cookie."""

import secrets
from datetime import timedelta

import sqlalchemy as sa

from app.errors import Unauthorized
from app.services.keys import hash_secret
from app.store.database import Database, now
from app.store.tables import ApiKey, Scope, SignIn

LIFETIME = timedelta(days=30)


def sign_in(db: Database, secret: str) -> str:
    """Returns the token."""
    with db.read() as session:
        usable = (ApiKey.secret_hash == hash_secret(secret.encode()), ApiKey.revoked_at.is_(None))
        key_id = session.scalar(sa.select(ApiKey.id).where(*usable))
    if key_id is None:
        raise Unauthorized("The key is unknown or revoked. `runcast keys create` makes a new one.")
    token = secrets.token_urlsafe(32)
    with db.write() as session:
        moment = now(session)
        session.execute(sa.delete(SignIn).where(SignIn.expires_at <= moment))
        session.add(SignIn(token_hash=hash_secret(token.encode()), key_id=key_id, expires_at=moment + LIFETIME))
    return token


def scope_of_token(db: Database, token: str) -> Scope | None:
    """None once the sign-in has ended or expired, or its key is revoked."""
    with db.read() as session:
        current = (SignIn.token_hash == hash_secret(token.encode()), SignIn.expires_at > now(session))
        return session.scalar(sa.select(ApiKey.scope).join(SignIn).where(*current, ApiKey.revoked_at.is_(None)))


def sign_out(db: Database, token: str) -> None:
    if scope_of_token(db, token):
        with db.write() as session:
            session.execute(sa.delete(SignIn).where(SignIn.token_hash == hash_secret(token.encode())))
