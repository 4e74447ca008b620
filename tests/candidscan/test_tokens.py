import pytest

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.vocabulary import Role
from tests.builders import make_admin, open_site
from tests.command_line import json_lines, run


@pytest.fixture(autouse=True)
def _fresh_site(tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path))


def token(*arguments):
    return run("accounts", "token", *arguments)


def test_a_fresh_site_gives_a_service_a_token_that_works_until_it_is_revoked(pipeline, tmp_path):
    (made,) = token("create", "PACS", "--role", "Clinician", "--name", "STOW").stdout.splitlines()
    (second,) = token("create", " pacs", "--days", 365).stdout.splitlines()
    site = open_site(pipeline, tmp_path)
    assert (site.logins.bearer(made).name, site.logins.bearer(made).role) == ("pacs", "clinician")
    with pytest.raises(SiteError, match="wrong"):
        site.logins.prove("pacs", "")

    site.logins.start(make_admin(site))
    first, _ = json_lines(token("list", "--json"))
    assert (first["account"], first["name"]) == ("pacs", "STOW")
    assert token("list").stdout.startswith(first["id"])
    assert site.logins.bearer(first["id"]) is None
    assert [token("revoke", first["id"].upper()).exit_code for _ in range(2)] == [0, 1]
    assert (site.logins.bearer(made), site.logins.bearer(second).name) == (None, "pacs")
    assert list(site.audit_log.search(OPERATOR, "API token").iloc[:, 1]) == [OPERATOR.name] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["pasc"], "--role"),
        (["pacs", "--role", "admin"], "with the role clinician"),
        (["other", "--role", "guest"], "clinician, a reviewer or an admin"),
        ([" ", "--role", "admin"], "Choose a name"),
        (["other", "--role", "admin", "--name", " "], "what the token is for"),
        (["other", "--role", "admin", "--days", 366], "--days"),
    ],
)
def test_a_wrong_call_names_its_cause_and_makes_nothing(arguments, cause, pipeline, tmp_path):
    token("create", "pacs", "--role", "clinician")
    refused = token("create", *arguments)
    assert (refused.exit_code > 0, refused.stdout, cause in refused.stderr) == (True, "", True)
    assert [each.name for each in open_site(pipeline, tmp_path).accounts.listed(OPERATOR)] == [
        "pacs"
    ]


def test_a_service_does_not_stand_in_for_the_admin(pipeline, tmp_path):
    token("create", "robot", "--role", "admin")
    site = open_site(pipeline, tmp_path)
    admin = make_admin(site)
    with pytest.raises(SiteError, match="needs one active admin"):
        site.accounts.change(admin, admin.name, role=Role.CLINICIAN, active=True)


def test_a_token_has_the_scope_that_was_asked_for_and_ends_with_its_account(pipeline, tmp_path):
    made = token("create", "pacs", "--role", "clinician", "--scope", "store").stdout.strip()
    site = open_site(pipeline, tmp_path)
    (listed,) = json_lines(token("list", "--json"))
    assert site.logins.bearer(made).scope == listed["scope"] == "store"
    assert [run("accounts", "disable", name).exit_code for name in ("pasc", "pacs")] == [1, 0]
    assert site.logins.bearer(made) is None
