import pytest

from candidscan.data.vocabulary import Label
from candidscan.review.comparison.paired import Figure
from candidscan.review.comparison.scoreboard import Scoreboard
from candidscan.review.comparison.wording import verdict_words
from candidscan.service.storage.review_tables import ImportedDiagnosis, SeriesProfile
from candidscan.service.vocabulary import Consent, SetPart, Source

ACME = "acme 2.1"


def test_diagnoses_compare_two_models_apart_from_the_audit_on_the_cases_that_both_answered(ledger):
    ledger.add(15, label="glioma", diagnosis="glioma", shadows={ACME: "tumour"})
    ledger.add(10, label="glioma", diagnosis="glioma", shadows={ACME: "none"})
    ledger.add(15, label="none", diagnosis="none", shadows={ACME: "none"})
    ledger.add(7, label="none", diagnosis="glioma")
    ledger.add(5, label="none", diagnosis="glioma", shadows={"acme 1.0": "tumour"})
    ledger.add(3, label="none", diagnosis="glioma", source="extracted", shadows={ACME: "tumour"})
    ledger.store()
    board = Scoreboard(ledger.database)
    comparison = board.compare(ACME, ledger.model)
    assert [each.studies for each in comparison.values()] == [43, 40, 3]
    audit, stated, extracted = (each.figures for each in comparison.values())
    assert {*audit.values(), *extracted.values()} == {None}
    assert stated[Figure.SENSITIVITY].value == pytest.approx(-10 / 25)
    assert verdict_words(comparison, ACME, ledger.model).startswith(
        "By stated diagnoses, acme 2.1 is wrong more often than tumour 00000000: "
        "25.0% against 0.0% wrong answers on the same studies, a difference of +25.0 (+"
    )
    assert "too few to tell" in verdict_words(board.compare("acme 1.0", ledger.model), "a", "b")
    assert "No study" in verdict_words(board.compare("acme 1.0", ACME), "a", "b")
    assert board.concordance(ACME)[Source.STATED].refused == 7


def test_a_model_that_answers_stored_cases_is_not_scored_on_those_it_may_have_learnt(clinic):
    consents = (Consent.TRAINING, Consent.REVIEW, Consent.TRAINING, Consent.TRAINING)
    _, for_review, exported, later = cases = [clinic.upload(consent=each) for each in consents]
    for stored in cases:
        clinic.shadow(stored, "before 1", "none")
    with clinic.site.database.writing() as session:
        session.get_one(SeriesProfile, exported.id).set_part = SetPart.TRAIN
    for stored in cases:
        clinic.shadow(stored, "after 1", "none")
        about = {"case_id": stored.case_id, "result_id": clinic.result(stored).id}
        with clinic.site.database.writing() as session:
            session.add(ImportedDiagnosis(**about, reading=Label.NONE, source=Source.STATED))
    board = Scoreboard(clinic.site.database)
    for model, count in {exported.model: 4, "before 1": 4, "after 1": 2}.items():
        assert board.field(model)[0].studies == count
        assert board.concordance(model)[Source.STATED].finding.cases == count
    scored = board.studies.query("model == 'after 1' and auditable")
    assert set(scored.case_id) == {for_review.case_id, later.case_id}
