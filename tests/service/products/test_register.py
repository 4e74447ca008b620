import json

import pytest

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.products import coverage
from tests.command_line import run
from tests.received import new_study
from tests.service.pacs.test_studies import only_case, send, small


def test_what_would_make_two_products_or_models_ambiguous_is_refused(clinic):
    products, ours = clinic.site.products, clinic.upload().model.split()[0]
    products.register(OPERATOR, "acme", "Acme AI", "Brain")
    for words, *fields in (
        ("no space", "acme brain", "Other"),
        ("own models", ours.upper(), "Other"),
        ("own results", "us", " candidscan"),
        ("Give the manufacturer", "blank", " "),
        ("64 printable", "long", "x" * 65),
        ("registered as acme", "twin", "ACME  AI ", "brain"),
        ("remove it first", "ACME", "Other"),
    ):
        with pytest.raises(SiteError, match=words):
            products.register(OPERATOR, *fields)
    with pytest.raises(PermissionError):
        products.register(clinic.reviewer, "other", "Other")
    assert products.names() == ["acme"]


def test_only_a_study_that_came_during_the_registration_counts_as_unanswered(clinic):
    site = clinic.site
    site.products.register(OPERATOR, "acme", "Acme AI")
    send(site, small(new_study()))
    case = only_case(site).row
    site.products.register(OPERATOR, "later", "Later Ltd")
    site.products.remove(OPERATOR, "acme")
    send(site, small(new_study()))
    acme, later = (each.coverage for each in site.products.listed(OPERATOR))
    assert [each.case_code for each in acme.no_answers] == [case.code]
    assert (acme.answered, later.causes) == (0, {coverage.SENT_NOTHING: 1})
    assert site.products.problems_of_case(OPERATOR, case.id) == {"acme": coverage.SENT_NOTHING}


def test_the_commands_register_list_and_remove(tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path))
    options = ("--manufacturer", "Acme AI", "--product", "Brain", "--lesion", "K1")
    assert run("models", "register", "acme", *options).exit_code == 0
    listed = json.loads(run("models", "products", "--json").stdout)
    assert (listed["device_model"], listed["lesion_names"]) == ("Brain", ["K1"])
    assert [run("models", "unregister", "acme").exit_code for _ in range(2)] == [0, 1]
    assert "acme (Acme AI, Brain, removed): answered 0 of 0" in run("models", "products").stdout
