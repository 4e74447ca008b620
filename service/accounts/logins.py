"""Proving who one is: passwords with throttling, browser logins and API tokens."""

import hmac
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from argon2.exceptions import VerifyMismatchError
from sqlalchemy import ColumnElement
from sqlmodel import col, delete, func, or_, select

from candidscan.service.accounts.accounts import (
    HASHER,
    LONGEST_NAME,
    SERVICE,
    as_user,
    canonical,
    digest,
    new_token,
)
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError, ThrottledError
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.tables import Account, Attempt, Login, now
from candidscan.service.vocabulary import Role, TokenScope

LOGIN_LIFETIME = timedelta(hours=12)
LONGEST_TOKEN_DAYS = 365
TOKEN_ID_LENGTH = 10
THROTTLE_MINUTES = 15
FAILURES_BY_NAME_AND_ADDRESS, FAILURES_BY_NAME, FAILURES_BY_ADDRESS = 5, 50, 50
KNOWN_BROWSER = "known browser"
VOUCHED_FOR = timedelta(days=7)
"""A provider does not tell who has left, so its word for someone lasts only this long."""


def token_id(login: Login) -> str:
    """Return a short ID that names a token, and cannot be used in its place."""
    return login.token_hash[:TOKEN_ID_LENGTH]


class Logins:
    """Tokens are stored only as hashes, so each is returned once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def user(self, *, login_token: str | None, guest_token: str | None) -> User | None:
        """From a browser's cookies: the account if its login is valid, else any guest."""
        guest_id = digest(guest_token) if guest_token else None
        if login_token and (held := self._held(login_token, is_api=False)):
            return as_user(held[1], guest_id)
        return User(guest_id, Role.GUEST) if guest_id else None

    def bearer(self, api_token: str) -> User | None:
        """Return an API token's user, with the token's scope, or None if it does not work.

        That is so if it is unknown or expired, or its account is disabled. The tokens of someone
        who has only single sign-on also rest while they have not signed in for `VOUCHED_FOR`.
        """
        held = self._held(api_token, is_api=True)
        if held is None:
            return None
        login, account = held
        return replace(as_user(account), scope=TokenScope(login.scope))

    def browser_proof(self, user: User) -> str:
        """Return what a browser keeps, to show that the user has signed in on it before.

        It signs nobody in, and a new password voids it.
        """
        with self._database.session() as session:
            return _browser_proof(session.get_one(Account, user.id))

    def prove(
        self, name: str, password: str, address: str = "", proofs: Collection[str] = ()
    ) -> User:
        """Check a name and password, and return their user.

        Raises SiteError if either is wrong, and ThrottledError after too many failures. Those of
        other browsers do not count against one whose `proofs` hold the user's `browser_proof`.
        """
        name = canonical(name)
        with self._database.session() as session:
            account = session.exec(select(Account).where(Account.name == name)).first()
        is_known = account is not None and digest(_browser_proof(account)) in map(digest, proofs)
        attempt = self._count_attempt(name, None if is_known else address)
        matches = _password_matches(account, password)
        with self._database.writing() as session:
            if account and matches:
                session.exec(delete(Attempt).where(_is_like(attempt)))
                return as_user(account)
            if account:
                note(session, as_user(account), "was given a wrong password", name)
        raise SiteError("The name or the password is wrong.")

    def start(self, proven: User) -> str:
        """Start a login, and return its token."""
        return self._issue(proven, LOGIN_LIFETIME, None, by=proven)

    def new_api_token(
        self,
        user: User,
        name: str,
        days: int,
        scope: TokenScope = TokenScope.FULL,
        *,
        admin: User | None = None,
    ) -> str:
        """Make an API token and return it.

        An `admin` can make one for another user. Raises SiteError for no name, or too long a life.
        """
        if admin:
            admin.require(Role.ADMIN)
        name = "".join(filter(str.isprintable, name)).strip()[:LONGEST_NAME]
        if not name or not 1 <= days <= LONGEST_TOKEN_DAYS:
            raise SiteError(f"A token needs a name, and lasts 1 to {LONGEST_TOKEN_DAYS} days.")
        return self._issue(user, timedelta(days=days), name, scope, by=admin or user)

    def api_tokens(self, admin: User) -> list[tuple[Login, Account]]:
        """Return everyone's live API tokens, the first to expire first."""
        admin.require(Role.ADMIN)
        live = (col(Login.token_name).is_not(None), Login.expires_at > now())
        query = select(Login, Account).join(Account).where(*live).order_by(col(Login.expires_at))
        with self._database.session() as session:
            return list(session.exec(query))

    def revoke_api_token(self, admin: User, typed_id: str) -> None:
        """Revoke anyone's API token by its `token_id`. Raises SiteError if there is none."""
        known = {token_id(login): (login, holder) for login, holder in self.api_tokens(admin)}
        found = known.get(typed_id.strip().lower())
        if found is None:
            raise SiteError("No live API token has that ID.")
        login, holder = found
        with self._database.writing() as session:
            session.exec(delete(Login).where(col(Login.token_hash) == login.token_hash))
            note(session, admin, "revoked an API token", holder.name)

    def of(self, user: User) -> list[Login]:
        """The user's live logins and API tokens, the first to expire first."""
        own = select(Login).where(Login.account_id == user.id, Login.expires_at > now())
        with self._database.session() as session:
            return list(session.exec(own.order_by(col(Login.expires_at))))

    def revoke(self, user: User, token_hash: str) -> None:
        """End one of the user's own logins or API tokens."""
        with self._database.writing() as session:
            login = session.get(Login, token_hash)
            if login and login.account_id == user.id:
                session.delete(login)
                action = "revoked an API token" if login.token_name else "signed out"
                note(session, user, action, user.name)

    def _held(self, token: str, *, is_api: bool) -> tuple[Login, Account] | None:
        valid = (Login.token_hash == digest(token), Login.expires_at > now(), Account.active)
        kind = col(Login.token_name).is_not(None) if is_api else col(Login.token_name).is_(None)
        vouched = or_(
            col(Account.identity).is_(None),
            col(Account.password_hash) != "",
            col(Account.vouched_at) > now() - VOUCHED_FOR,
        )
        query = select(Login, Account).join(Account).where(*valid, kind, vouched)
        with self._database.session() as session:
            return session.exec(query).first()

    def _issue(
        self,
        user: User,
        lifetime: timedelta,
        token_name: str | None,
        scope: TokenScope = TokenScope.FULL,
        *,
        by: User,
    ) -> str:
        user.require(Role.CLINICIAN)
        token = new_token()
        login = Login(token_hash=digest(token), account_id=user.id, expires_at=now() + lifetime)
        login.token_name, login.scope = token_name, scope
        with self._database.writing() as session:
            if not session.get_one(Account, user.id).active:
                raise SiteError("This account is disabled. Ask an admin.")
            session.exec(delete(Login).where(col(Login.expires_at) < now()))
            session.add(login)
            note(session, by, "made an API token" if token_name else "signed in", user.name)
        return token

    def _count_attempt(self, name: str, address: str | None) -> Attempt:
        """Count an attempt as failed until it succeeds. A known browser has no `address`.

        So guesses that are sent at once cannot slip past the limit.
        """
        place = KNOWN_BROWSER if address is None else digest(address)
        attempt = Attempt(name_hash=digest(name), address_hash=place)
        limits = [(_is_like(attempt), FAILURES_BY_NAME_AND_ADDRESS)]
        if address is not None:
            limits += [
                (col(Attempt.name_hash) == attempt.name_hash, FAILURES_BY_NAME),
                (col(Attempt.address_hash) == attempt.address_hash, FAILURES_BY_ADDRESS),
            ]
        with self._database.writing() as session:
            old = col(Attempt.at) < now() - timedelta(minutes=THROTTLE_MINUTES)
            session.exec(delete(Attempt).where(old))
            for same, limit in limits:
                if session.exec(select(func.count()).where(same)).one() >= limit:
                    raise ThrottledError(
                        f"Too many failed attempts. Wait {THROTTLE_MINUTES} minutes, or ask an "
                        "admin for a reset link."
                    )
            session.add(attempt)
        return attempt


def _is_like(attempt: Attempt) -> ColumnElement[bool]:
    same_name = col(Attempt.name_hash) == attempt.name_hash
    return same_name & (col(Attempt.address_hash) == attempt.address_hash)


def _browser_proof(account: Account) -> str:
    return hmac.digest(account.password_hash.encode(), account.id.encode(), "sha256").hex()


def _password_matches(account: Account | None, password: str) -> bool:
    if account is None or account.password_hash in ("", SERVICE):
        HASHER.hash(password)  # takes as long, so timing does not tell which names exist
        return False
    try:
        return HASHER.verify(account.password_hash, password)
    except VerifyMismatchError:
        return False
