"""Accounts: making them from one-time links, and changing their password, role or state."""

import hashlib
import secrets
from datetime import timedelta
from itertools import count

from argon2 import PasswordHasher
from sqlmodel import Session, col, delete, select

from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.tables import Account, Attempt, Link, Login, SetupLink, now
from candidscan.service.vocabulary import ACCOUNT_ROLES, Role

INVITATION_LIFETIME = timedelta(days=7)
RESET_LIFETIME = timedelta(hours=24)
SHORTEST_PASSWORD = 10
LONGEST_NAME = 60
SPENT = "This link has been used or replaced, or has expired."
NO_LONGER_A_MEMBER = (
    "Your organization no longer counts you among those who may use this site. Ask an admin for "
    "an invitation."
)
HASHER = PasswordHasher()
SERVICE = "!"
"""In place of the password's hash, for an account that acts only through API tokens."""


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """Hash a token for storing, so that a copy of the database signs nobody in."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def canonical(name: str) -> str:
    """A name as it is stored and compared."""
    return name.strip().casefold()


def as_user(account: Account, guest_id: str | None = None) -> User:
    """Return the user that an account stands for.

    `guest_id` lets them keep what their browser uploaded as a guest.
    """
    return User(account.id, Role(account.role), account.name, guest_id)


class Accounts:
    """Methods raise PermissionError for too low a role, and SiteError for what cannot be done."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def listed(self, reviewer: User) -> list[Account]:
        """Return all accounts by name, disabled ones too."""
        reviewer.require(Role.REVIEWER)
        with self._database.session() as session:
            return list(session.exec(select(Account).order_by(Account.name)))

    def has_admin(self) -> bool:
        """Whether an active admin exists."""
        with self._database.session() as session:
            return bool(_admins(session))

    def new_setup_token(self) -> str | None:
        """A token that creates the first admin and replaces earlier ones; None once one exists."""
        with self._database.writing() as session:
            if _admins(session):
                return None
            session.exec(delete(SetupLink))
            token = new_token()
            session.add(SetupLink(token_hash=digest(token)))
        return token

    def invite(self, admin: User, role: Role) -> str:
        """The token of a link that creates one account with this role."""
        admin.require(Role.ADMIN)
        token, expiry = new_token(), now() + INVITATION_LIFETIME
        with self._database.writing() as session:
            session.add(Link(token_hash=digest(token), role=_for_account(role), expires_at=expiry))
            note(session, admin, "made an invitation", role)
        return token

    def invitations(self, admin: User) -> list[Link]:
        """Return the invitations that can still be used, the first to expire first."""
        admin.require(Role.ADMIN)
        unused = select(Link).where(col(Link.role).is_not(None), Link.expires_at > now())
        with self._database.session() as session:
            return list(session.exec(unused.order_by(col(Link.expires_at))))

    def withdraw(self, admin: User, invitation: Link) -> None:
        """Make an invitation's link stop working."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            session.exec(delete(Link).where(col(Link.token_hash) == invitation.token_hash))
            note(session, admin, "withdrew an invitation", str(invitation.role))

    def offer_reset(self, admin: User, name: str) -> str:
        """The token of a link that sets a new password. It replaces earlier ones."""
        admin.require(Role.ADMIN)
        token, expiry = new_token(), now() + RESET_LIFETIME
        with self._database.writing() as session:
            account = _named(session, name)
            session.exec(delete(Link).where(col(Link.account_id) == account.id))
            session.add(Link(token_hash=digest(token), account_id=account.id, expires_at=expiry))
            note(session, admin, "made a reset link", account.name)
        return token

    def invited_role(self, token: str) -> Role | None:
        """Return the role that an invitation gives, or None if the token is no live invitation."""
        with self._database.session() as session:
            return _invitation(session, token)[1]

    def name_to_reset(self, token: str) -> str | None:
        """Return the name that a reset link is for, or None if the token is no live one."""
        with self._database.session() as session:
            account = _to_reset(session, token)
        return account.name if account else None

    def join(self, token: str, name: str, password: str) -> User:
        """Create an account with the set-up link or an invitation."""
        hashed, name = _hashed(password), _usable(name)
        with self._database.writing() as session:
            role = _redeem(session, token)
            if _is_taken(session, name):
                raise SiteError("That name is taken.")
            return _create(session, Account(name=name, role=role, password_hash=hashed))

    def for_token(self, admin: User, name: str, role: Role | None) -> User:
        """Return the user that an API token is to be made for.

        With a role, an unknown name becomes a service account, which has no way to sign in.
        """
        admin.require(Role.ADMIN)
        name = _usable(name)
        with self._database.writing() as session:
            if not _is_taken(session, name):
                if role is None:
                    raise SiteError("No account has that name. To make one, give it a --role.")
                session.add(Account(name=name, role=_for_account(role), password_hash=SERVICE))
                note(session, admin, "made a service account", f"{name}: {role}")
            account = _named(session, name)
        if role not in (None, account.role):
            raise SiteError(f"That account exists, with the role {account.role}.")
        return as_user(account)

    def of_identity(
        self,
        identity: str,
        name: str,
        *,
        invitation: str,
        admit: bool,
        is_member: bool | None = None,
    ) -> User:
        """Return the user whom the single sign-on provider has just vouched for.

        It is known by issuer and subject alone, since a provider's names and addresses can change
        hands. `is_member` is None where the site does not say who its members are. Someone who
        has ceased to be one loses all access, and needs an invitation like any outsider.
        """
        with self._database.writing() as session:
            account = session.exec(select(Account).where(Account.identity == identity)).first()
            if account is None:
                if not invitation and not admit:
                    raise SiteError("You have no account here. Ask an admin for an invitation.")
                role = _redeem(session, invitation) if invitation else Role.CLINICIAN
                name = _free_name(session, name)
                account = Account(name=name, role=role, password_hash="", identity=identity)
                _create(session, account)
            has_left = account.is_member and is_member is False
            if has_left:
                account.password_hash = ""
                _end_access(session, account)
                note(session, as_user(account), "was refused as no longer a member", account.name)
            if has_left and (invited_as := _invitation(session, invitation)[1]):
                _redeem(session, invitation)
                account.role, account.is_member, has_left = invited_as, False, False
                note(session, as_user(account), "joined", invited_as)
            if not has_left:
                account.vouched_at, account.is_member = now(), account.is_member or bool(is_member)
        if has_left:
            raise SiteError(NO_LONGER_A_MEMBER)
        return as_user(account)

    def reset(self, token: str, password: str) -> User:
        """Set a password with a reset link, which ends the account's logins and tokens."""
        hashed = _hashed(password)
        with self._database.writing() as session:
            account = _to_reset(session, token)
            if account is None:
                raise SiteError(SPENT)
            return _set_password(session, account, hashed)

    def change_password(self, proven: User, password: str) -> User:
        """Set a new password for someone who has just given their old one."""
        hashed = _hashed(password)
        with self._database.writing() as session:
            return _set_password(session, session.get_one(Account, proven.id), hashed)

    def change(self, admin: User, name: str, *, role: Role, active: bool) -> None:
        """Change an account's role, or whether it is active.

        Disabling ends all access. The last active admin must stay one.
        """
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            account, had_admin = _named(session, name), bool(_admins(session))
            account.role, account.active = _for_account(role), active
            if had_admin and not _admins(session):
                raise SiteError("The site needs one active admin. Make another one first.")
            if not active:
                _end_access(session, account)
            state = f"{account.name}: {role}, {'active' if active else 'disabled'}"
            note(session, admin, "changed an account", state)

    def disable(self, admin: User, name: str) -> None:
        """Disable an account, and keep its role. Raises as `change` does."""
        with self._database.session() as session:
            role = Role(_named(session, name).role)
        self.change(admin, name, role=role, active=False)

    def sign_out_everywhere(self, admin: User, name: str) -> None:
        """End the account's logins, API tokens and reset links."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            account = _named(session, name)
            _end_access(session, account)
            note(session, admin, "ended all logins and tokens", account.name)


def _admins(session: Session) -> list[str]:
    """Return the active admins, without service accounts, which cannot open the Admin page."""
    admins = session.exec(select(Account).where(Account.role == Role.ADMIN, Account.active))
    return [each.id for each in admins if each.password_hash != SERVICE]


def _usable(name: str) -> str:
    name = canonical(name)
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise SiteError(f"Choose a name of 1 to {LONGEST_NAME} characters.")
    return name


def _for_account(role: Role) -> Role:
    if role not in ACCOUNT_ROLES:
        raise SiteError("An account is a clinician, a reviewer or an admin.")
    return role


def _is_taken(session: Session, name: str) -> bool:
    return session.exec(select(Account.id).where(Account.name == name)).first() is not None


def _free_name(session: Session, wanted: str) -> str:
    stem = canonical("".join(filter(str.isprintable, wanted)))[: LONGEST_NAME - 5] or "user"
    names = (stem if number == 1 else f"{stem} {number}" for number in count(1))
    return next(each for each in names if not _is_taken(session, each))


def _named(session: Session, name: str) -> Account:
    if account := session.exec(select(Account).where(Account.name == canonical(name))).first():
        return account
    raise SiteError("No account has that name.")


def _hashed(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise SiteError(f"Choose a password of at least {SHORTEST_PASSWORD} characters.")
    return HASHER.hash(password)


def _live_link(session: Session, token: str) -> Link | None:
    link = session.get(Link, digest(token))
    return link if link and link.expires_at > now() else None


def _invitation(session: Session, token: str) -> tuple[Link | SetupLink | None, Role | None]:
    setup = session.get(SetupLink, digest(token))
    if setup and not _admins(session):
        return setup, Role.ADMIN
    link = _live_link(session, token)
    return link, Role(link.role) if link and link.role else None


def _redeem(session: Session, token: str) -> Role:
    link, role = _invitation(session, token)
    if role is None:
        raise SiteError(SPENT)
    session.delete(link)
    return role


def _to_reset(session: Session, token: str) -> Account | None:
    link = _live_link(session, token)
    return session.get(Account, link.account_id) if link and link.account_id else None


def _create(session: Session, account: Account) -> User:
    session.add(account)
    note(session, as_user(account), "joined", account.role)
    return as_user(account)


def _set_password(session: Session, account: Account, hashed: str) -> User:
    account.password_hash = hashed
    _end_access(session, account)
    session.exec(delete(Attempt).where(col(Attempt.name_hash) == digest(account.name)))
    note(session, as_user(account), "set a new password", account.name)
    return as_user(account)


def _end_access(session: Session, account: Account) -> None:
    session.exec(delete(Login).where(col(Login.account_id) == account.id))
    session.exec(delete(Link).where(col(Link.account_id) == account.id))
