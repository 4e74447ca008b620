"""Secrets that stand for someone: cookies, API tokens and one-time links."""

import hashlib
import secrets


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """Tokens are stored hashed, so a copy of the database signs nobody in."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
