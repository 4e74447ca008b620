"""Who is asking: admins with passwords and logins, and guests known only by a cookie."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from sqlmodel import col, delete, select

from review.database import Database
from review.tables import Account, Login, Role, SetupLink, now

LOGIN_LIFETIME = timedelta(hours=12)
SHORTEST_PASSWORD = 10
LONGEST_NAME = 60


class AccountError(Exception):
    """The message is for the user."""


@dataclass(frozen=True)
class Visitor:
    id: str
    role: Role
    name: str = ""
    guest_id: str | None = None
    """Set for someone signed in whose browser also uploaded as a guest."""

    @property
    def owner_ids(self) -> list[str]:
        return [self.id, self.guest_id] if self.guest_id else [self.id]

    def require_admin(self) -> None:
        if self.role is not Role.ADMIN:
            raise PermissionError("only an admin may review reports")


def new_token() -> str:
    return secrets.token_urlsafe(32)


def _digest(token: str) -> str:
    """Tokens are stored hashed, so a copy of the database signs nobody in."""
    return hashlib.sha256(token.encode()).hexdigest()


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._hasher = PasswordHasher()

    def visitor(self, *, login_token: str | None, guest_token: str | None) -> Visitor | None:
        guest_id = _digest(guest_token) if guest_token else None
        if login_token:
            valid = (Login.token_hash == _digest(login_token), Login.expires_at > now())
            with self._database.session() as session:
                account = session.exec(select(Account).join(Login).where(*valid)).first()
            if account:
                return Visitor(account.id, Role(account.role), account.name, guest_id)
        return Visitor(guest_id, Role.GUEST) if guest_id else None

    def has_admin(self) -> bool:
        with self._database.session() as session:
            admins = session.exec(select(Account.id).where(Account.role == Role.ADMIN))
            return admins.first() is not None

    def new_setup_token(self) -> str | None:
        """A token that creates the first admin and replaces earlier ones; None once one exists."""
        if self.has_admin():
            return None
        token = new_token()
        with self._database.session() as session:
            session.exec(delete(SetupLink))
            session.add(SetupLink(token_hash=_digest(token)))
            session.commit()
        return token

    def is_setup_token(self, token: str) -> bool:
        with self._database.session() as session:
            return session.get(SetupLink, _digest(token)) is not None

    def create_admin(self, setup_token: str, name: str, password: str) -> None:
        name = _canonical(name)
        if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
            raise AccountError(f"Choose a name of 1 to {LONGEST_NAME} characters.")
        if len(password) < SHORTEST_PASSWORD:
            raise AccountError(f"Choose a password of at least {SHORTEST_PASSWORD} characters.")
        account = Account(name=name, role=Role.ADMIN, password_hash=self._hasher.hash(password))
        with self._database.session() as session:
            link = delete(SetupLink).where(col(SetupLink.token_hash) == _digest(setup_token))
            if session.exec(link).rowcount != 1:
                raise AccountError("This link has been used or replaced.")
            session.add(account)
            session.commit()

    def sign_in(self, name: str, password: str) -> str:
        """A new login's token."""
        with self._database.session() as session:
            account = session.exec(select(Account).where(Account.name == _canonical(name))).first()
            if not self._password_matches(account, password) or account is None:
                raise AccountError("The name or the password is wrong.")
            token, expiry = new_token(), now() + LOGIN_LIFETIME
            session.add(Login(token_hash=_digest(token), account_id=account.id, expires_at=expiry))
            session.commit()
        return token

    def sign_out(self, login_token: str) -> None:
        with self._database.session() as session:
            session.exec(delete(Login).where(col(Login.token_hash) == _digest(login_token)))
            session.commit()

    def _password_matches(self, account: Account | None, password: str) -> bool:
        if account is None:
            self._hasher.hash(password)  # takes as long, so timing does not tell which names exist
            return False
        try:
            return self._hasher.verify(account.password_hash, password)
        except VerifyMismatchError:
            return False


def _canonical(name: str) -> str:
    return name.strip().casefold()
