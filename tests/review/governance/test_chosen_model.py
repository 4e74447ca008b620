"""The figures of a model that does not serve."""

import io
from dataclasses import astuple
from datetime import timedelta

import pytest
from pypdf import PdfReader

from candidscan.review.comparison.scoreboard import Scoreboard
from candidscan.review.diagnoses.concordance import Concordance, read_diagnosed
from candidscan.review.governance.layout.formats import governance_file
from candidscan.review.statistics.models import find_model
from candidscan.service.errors import SiteError
from tests.governed import NEW

ACME = "acme 1.0 <b>"


def test_a_products_report_counts_its_silence_and_never_mixes_into_the_served_one(ledger):
    for truth, said in [("glioma", "tumour")] * 3 + [("glioma", "none"), ("none", "none")] * 2:
        ledger.add(10, label=truth, read=truth, diagnosis=truth, shadows={ACME: said})
    ledger.add(10, label="none", confirmed="glioma", shadows={ACME: "tumour"})
    ledger.add(15, label="glioma", read="glioma")
    ledger.add(5, shadows={"acme 2": "tumour"})
    report, served = ledger.report(model=ACME), ledger.report()
    assert astuple(report.model) == (ACME, True, (80, 5, 15, 15, 15), 10, 0)
    assert astuple(report.findings)[:2] == (40, 40)
    overall = report.field_accuracy.overall
    assert (overall.error.value, overall.sensitivity.value) == pytest.approx((20 / 80, 40 / 60))
    assert report.concordance["stated"].overall.agreement.value == pytest.approx(50 / 70)
    assert (served.model, served.field_accuracy.answers) == (None, 100)
    assert served.field_accuracy.overall.error.value == pytest.approx(10 / 100)
    assert "acme" not in str(served.as_json())
    name, pdf = governance_file(report, "pdf")
    text = " ".join(PdfReader(io.BytesIO(pdf)).pages[0].extract_text().split())
    assert name.startswith("governance-acme-1.0-b-start")
    assert f"Governance report on {ACME}" in text
    assert "It gave no answer for 15" in text


def test_a_shadows_pattern_is_found_where_the_served_answer_prompted_no_report(ledger):
    ledger.add(40, read="none", shadows={ACME: "none"})
    ledger.add(20, read="none", shadows={ACME: "tumour"}, scanner=NEW)
    ledger.add(30, confirmed="glioma", shadows={ACME: "none"}, sex="F")
    found = ledger.report(model=ACME).patterns["wrong answers in the audit's sample"].found
    assert {each.value for each in found if each.factor in ("scanner", "sex")} == {NEW}


def test_a_product_that_falls_silent_drifts_and_one_that_came_late_or_was_updated_does_not(ledger):
    moment = {"apart": timedelta(seconds=2)}
    ledger.add(40, **moment)
    ledger.register("acme")
    ledger.register("late")
    ledger.add(40, shadows={ACME: "none", "late 1": "none"}, **moment)
    ledger.add(10, shadows={"late 2": "tumour"}, **moment)
    ledger.add(30, **moment)
    (shift,) = ledger.report(model=ACME).drift.shifts
    assert shift.value == "no answer"
    assert [ledger.report(model=each).drift.found for each in ("late 1", None)] == [False, False]


def test_silence_counts_only_where_that_version_owed_an_answer(ledger):
    ledger.add(1, diagnosis="glioma")
    ledger.register("acme", removed_at=ledger.at + timedelta(minutes=31.5))
    ledger.add(2, diagnosis="glioma")
    ledger.add(shadows={"acme 1": "none", "own 1": "none"})
    ledger.add(4, diagnosis="glioma", manual=True)
    ledger.add(8, diagnosis="glioma")
    ledger.add(shadows={"acme 2": "none", "own 1": "none"})
    ledger.add(16 + 32, diagnosis="glioma")
    ledger.store()
    board = Scoreboard(ledger.database)
    for model, owed in {"acme 1": 2 + 8, "acme 2": 16, "own 1": 4 + 8}.items():
        assert board.field(model)[1].no_answer == owed
        assert Concordance.of(read_diagnosed(ledger.database, model=model)).refused == owed


def test_a_name_alone_is_the_version_that_answered_last(ledger):
    for version in ("acme 2", "acme 10"):
        ledger.add(shadows={version: "none"})
    ledger.store()
    named = [find_model(ledger.database, each) for each in ("ACME", " acme  2", "tumour")]
    assert named == ["acme 10", "acme 2", ledger.model]
    with pytest.raises(SiteError, match="These have: acme 10, acme 2, tumour"):
        find_model(ledger.database, "acm")
