import pytest

from review import accounts
from review.accounts import AccountError
from tests.builders import PASSWORD, make_admin


def test_the_setup_link_works_once(site):
    token = site.accounts.new_setup_token()
    site.accounts.create_admin(token, "first", PASSWORD)
    with pytest.raises(AccountError, match="has been used"):
        site.accounts.create_admin(token, "second", PASSWORD)
    assert site.accounts.new_setup_token() is None


def test_a_new_setup_link_replaces_the_last(site):
    old, new = site.accounts.new_setup_token(), site.accounts.new_setup_token()
    assert [site.accounts.is_setup_token(token) for token in (old, new, "")] == [False, True, False]


def test_a_short_password_does_not_use_up_the_link(site):
    token = site.accounts.new_setup_token()
    with pytest.raises(AccountError, match="at least 10"):
        site.accounts.create_admin(token, "admin", "short")
    assert site.accounts.is_setup_token(token)


@pytest.mark.parametrize(("name", "password"), [("admin", "wrong"), ("nobody", PASSWORD), ("", "")])
def test_a_wrong_name_or_password_is_refused(site, name, password):
    make_admin(site)
    with pytest.raises(AccountError, match="is wrong"):
        site.accounts.sign_in(name, password)


def test_a_login_ends_on_signing_out_and_on_expiry(site, monkeypatch):
    make_admin(site)
    ended, kept = (site.accounts.sign_in(" Admin ", PASSWORD) for _ in range(2))
    site.accounts.sign_out(ended)
    assert site.accounts.visitor(login_token=ended, guest_token=None) is None
    assert site.accounts.visitor(login_token=kept, guest_token=None).role == "admin"
    later = accounts.now() + accounts.LOGIN_LIFETIME
    monkeypatch.setattr(accounts, "now", lambda: later)
    assert site.accounts.visitor(login_token=kept, guest_token="cookie").role == "guest"
