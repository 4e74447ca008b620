from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic import command

from candidscan.service.accounts import accounts, logins
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError, ThrottledError
from candidscan.service.storage.database import Database, migration_config
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Role
from tests.builders import PASSWORD, make_admin

NEW_PASSWORD = "another long password"


def holder(site, token):
    return site.logins.user(login_token=token, guest_token=None)


def later(monkeypatch, **delay):
    for module in (accounts, logins):
        monkeypatch.setattr(module, "now", lambda: now() + timedelta(**delay))


def test_the_setup_link_works_once_and_a_new_one_replaces_it(site):
    old, token = site.accounts.new_setup_token(), site.accounts.new_setup_token()
    assert [site.accounts.invited_role(each) for each in (old, token, "")] == [None, "admin", None]
    with pytest.raises(SiteError, match="at least 10"):
        site.accounts.join(token, "first", "short")
    site.accounts.join(token, "first", PASSWORD)
    with pytest.raises(SiteError, match="has been used"):
        site.accounts.join(token, "second", PASSWORD)
    assert site.accounts.new_setup_token() is None


def test_an_invitation_gives_its_role_once_and_expires(site, monkeypatch):
    admin = make_admin(site)
    used, stale, withdrawn = (site.accounts.invite(admin, Role.REVIEWER) for _ in range(3))
    with pytest.raises(SiteError, match="taken"):
        site.accounts.join(used, " ADMIN", PASSWORD)
    assert site.accounts.join(used, "Reader", PASSWORD).role is Role.REVIEWER
    site.accounts.withdraw(admin, site.accounts.invitations(admin)[-1])
    assert [site.accounts.invited_role(t) for t in (used, stale, withdrawn)] == [
        None,
        "reviewer",
        None,
    ]
    assert site.accounts.name_to_reset(stale) is None
    later(monkeypatch, days=7)
    assert site.accounts.invited_role(stale) is None
    assert site.accounts.listed(admin)[1].password_hash.startswith("$argon2id$")


def test_a_wrong_name_or_password_is_refused_alike(site):
    make_admin(site)
    for name, password in [("admin", "wrong"), ("nobody", PASSWORD), ("", ""), ("a\0", "\0")]:
        with pytest.raises(SiteError, match="name or the password is wrong"):
            site.logins.prove(name, password)


def test_a_login_ends_on_signing_out_and_on_expiry(site, monkeypatch):
    admin = make_admin(site)
    ended, kept = (site.logins.start(site.logins.prove(" Admin ", PASSWORD)) for _ in range(2))
    site.logins.revoke(admin, site.logins.of(admin)[0].token_hash)
    assert (holder(site, ended), holder(site, kept)) == (None, admin)
    later(monkeypatch, hours=12)
    assert site.logins.user(login_token=kept, guest_token="cookie").role == "guest"


def test_an_api_token_is_no_cookie_and_only_its_holder_revokes_it(clinic, monkeypatch):
    site = clinic.site
    token = site.logins.new_api_token(clinic.clinician, "script", 30)
    (listed,) = site.logins.of(clinic.clinician)
    site.logins.revoke(clinic.reviewer, listed.token_hash)
    assert (site.logins.bearer(token), holder(site, token)) == (clinic.clinician, None)
    assert site.logins.bearer(site.logins.start(clinic.clinician)) is None
    assert token.encode() not in clinic.written()
    later(monkeypatch, days=30)
    assert site.logins.bearer(token) is None


def test_a_reset_sets_the_password_once_and_ends_all_access(site):
    admin = make_admin(site)
    login, api = site.logins.start(admin), site.logins.new_api_token(admin, "script", 1)
    old, link = (site.accounts.offer_reset(admin, "admin") for _ in range(2))
    assert site.accounts.invited_role(link) is None
    site.accounts.reset(link, NEW_PASSWORD)
    assert (holder(site, login), site.logins.bearer(api)) == (None, None)
    assert site.logins.prove("admin", NEW_PASSWORD) == admin
    for spent in (old, link):
        with pytest.raises(SiteError, match="has been used"):
            site.accounts.reset(spent, PASSWORD)


def test_guesses_sent_at_once_are_throttled_until_time_passes(site, monkeypatch):
    make_admin(site)

    def guess(password):
        try:
            return site.logins.prove("admin", password).name
        except SiteError as error:
            return type(error)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(guess, "abcdefghijkl")).count(ThrottledError) == 12 - 5
    assert guess(PASSWORD) is ThrottledError
    later(monkeypatch, minutes=16)
    assert guess(PASSWORD) == "admin"


def test_one_address_cannot_try_many_names(site, monkeypatch):
    make_admin(site)
    monkeypatch.setattr(logins, "FAILURES_BY_ADDRESS", 3)
    for name in "abc":
        with pytest.raises(SiteError, match="is wrong"):
            site.logins.prove(name, PASSWORD, "127.0.0.2")
    with pytest.raises(ThrottledError):
        site.logins.prove("admin", PASSWORD, "127.0.0.2")
    assert site.logins.prove("admin", PASSWORD, "127.0.0.3").name == "admin"


def test_a_change_of_role_or_state_takes_effect_at_once(clinic):
    site, token = clinic.site, clinic.site.logins.start(clinic.reviewer)
    site.accounts.change(clinic.admin, "reviewer", role=Role.CLINICIAN, active=True)
    assert holder(site, token).role is Role.CLINICIAN
    site.accounts.change(clinic.admin, "reviewer", role=Role.CLINICIAN, active=False)
    assert holder(site, token) is None
    with pytest.raises(SiteError, match="disabled"):
        site.logins.start(clinic.reviewer)
    with pytest.raises(SiteError, match="needs one active admin"):
        site.accounts.change(clinic.admin, "admin", role=Role.REVIEWER, active=True)
    assert site.accounts.has_admin()


def test_a_providers_user_never_takes_over_an_account_by_its_name(clinic):
    def enter(subject, invitation="", admit=False):
        return clinic.site.accounts.of_identity(
            subject, "Admin", invitation=invitation, admit=admit
        )

    with pytest.raises(SiteError, match="no account here"):
        enter("one")
    first = enter("one", admit=True)
    invited = enter("two", clinic.site.accounts.invite(clinic.admin, Role.REVIEWER))
    assert [(v.name, v.role) for v in (first, invited)] == [
        ("admin 2", "clinician"),
        ("admin 3", "reviewer"),
    ]
    assert enter("one") == first
    with pytest.raises(SiteError, match="is wrong"):
        clinic.site.logins.prove("admin 2", "")


def test_knowing_a_name_does_not_lock_its_owner_out(site, monkeypatch):
    monkeypatch.setattr(logins, "FAILURES_BY_NAME", 10)
    proof = site.logins.browser_proof(admin := make_admin(site))

    def attempt(password, address, *proofs):
        try:
            return site.logins.prove("admin", password, address, proofs)
        except SiteError as error:
            return type(error)

    assert [attempt("guess", "one") for _ in range(20)] == [SiteError] * 5 + [ThrottledError] * 15
    assert (attempt(PASSWORD, "own"), attempt(PASSWORD, "one")) == (admin, ThrottledError)
    assert [attempt("guess", "two") for _ in range(5)] == [SiteError] * 5
    assert attempt(PASSWORD, "three", "a made-up proof") is ThrottledError
    assert attempt(PASSWORD, "one", proof) == admin
    assert [attempt("guess", "", proof) for _ in range(6)] == [SiteError] * 5 + [ThrottledError]
    site.accounts.change_password(admin, NEW_PASSWORD)
    assert site.logins.browser_proof(admin) != proof


def test_tokens_rest_once_the_provider_has_not_vouched_for_a_week(site, monkeypatch):
    def enter():
        return site.accounts.of_identity("subject", "name", invitation="", admit=True)

    person, admin = enter(), make_admin(site)
    tokens = [site.logins.new_api_token(each, "script", 365) for each in (person, admin)]
    later(monkeypatch, days=6)
    assert list(map(site.logins.bearer, tokens)) == [person, admin]
    later(monkeypatch, days=7)
    assert list(map(site.logins.bearer, tokens)) == [None, admin]
    assert enter() == site.logins.bearer(tokens[0])


def test_a_former_member_loses_all_access_until_they_are_invited(site):
    def enter(is_member, invitation=""):
        return site.accounts.of_identity(
            "subject", "name", invitation=invitation, admit=bool(is_member), is_member=is_member
        )

    person, admin = enter(True), make_admin(site)
    site.accounts.reset(site.accounts.offer_reset(admin, "name"), PASSWORD)
    login, token = site.logins.start(person), site.logins.new_api_token(person, "script", 365)
    assert enter(None) == site.logins.bearer(token)
    for invitation in ("", "made up"):
        with pytest.raises(SiteError, match="no longer counts you"):
            enter(False, invitation)
    assert (holder(site, login), site.logins.bearer(token)) == (None, None)
    with pytest.raises(SiteError, match="is wrong"):
        site.logins.prove("name", PASSWORD)
    assert enter(False, site.accounts.invite(admin, Role.CLINICIAN)) == enter(False) == person
    assert site.logins.bearer(token) is None


def test_an_upgrade_takes_those_who_joined_uninvited_for_members(tmp_path, database_url):
    (tmp_path / "home").mkdir()
    engine, tables, day = sa.create_engine(database_url), sa.MetaData(), timedelta(days=1)
    with engine.begin() as connection:
        command.upgrade(migration_config(connection), "0006")
        tables.reflect(connection)

        def add(table, **values):
            connection.execute(tables.tables[table].insert().values(values))

        event = {"actor": "", "subject": "clinician"}
        add("event", **event, actor_id="admin", action="made an invitation", at=now() - 20 * day)
        for name, at in (("invited", now() - 19 * day), ("uninvited", now() - 10 * day)):
            names = dict.fromkeys(("id", "name", "identity"), name)
            add("account", **names, role="clinician", password_hash="", created_at=at, active=True)
            add("event", **event, actor_id=name, action="joined", at=at)
    engine.dispose()
    database = Database(database_url)
    listed = accounts.Accounts(database).listed(OPERATOR)
    assert [(each.is_member, now() - each.vouched_at < day) for each in listed] == [
        (False, True),
        (True, True),
    ]
    database.engine.dispose()
