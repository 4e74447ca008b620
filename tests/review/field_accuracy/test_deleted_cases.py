"""Deleting a case must not move the field accuracy."""

from datetime import timedelta

import pytest
from sqlmodel import select

from candidscan.data.vocabulary import Label
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.storage.erasure import erase
from candidscan.service.storage.review_tables import DeletedResult, DeletedReview, StudyProfile
from candidscan.service.storage.tables import StoredCase, now
from candidscan.service.vocabulary import Factor
from tests.governed import NEW


def field(clinic):
    return Field.of(clinic.site.database).overall()


def delete(clinic, *cases):
    for each in cases:
        assert clinic.site.cases.delete(clinic.clinician, each.case_id)


def test_deleting_the_wrong_answers_does_not_move_the_figures(clinic):
    clinic.set(audit_share=1)
    for truth in (Label.NONE, Label.NONE, Label.NONE, Label.GLIOMA):
        clinic.read(read := clinic.upload(), truth)
    clinic.confirm(decided := clinic.report(corrected := clinic.upload()))
    clinic.redo(corrected, Label.GLIOMA, child=True)
    clinic.confirm(withdrawn := clinic.report())
    clinic.site.reports.withdraw(clinic.clinician, withdrawn.id)
    undecided = clinic.report()
    before = Field.of(clinic.site.database).by(Factor.MODEL)
    delete(clinic, read, decided, withdrawn, undecided)
    assert Field.of(clinic.site.database).by(Factor.MODEL) == before
    assert field(clinic).figures.error.value == pytest.approx(4 / 7)
    assert clinic.site.patterns.ranked(clinic.admin).set_index("value").confirmed["picture"] == 1


def test_a_drawn_study_is_unsettled_if_deleted_by_hand_but_not_if_it_expired(clinic):
    clinic.set(audit_share=1, retention_days=30)
    delete(clinic, clinic.upload())
    clinic.upload(at=now() - timedelta(days=31))
    clinic.read(clinic.upload(at=now() - timedelta(days=31)), Label.GLIOMA)
    clinic.site.erasure.expire()
    found = field(clinic)
    assert (found.studies, found.audited, found.unsettled, found.owed) == (3, 1, 1, 0)
    assert (found.cases_read, found.figures.error.value) == (1, 1)


def test_a_study_that_came_twice_counts_once_and_leaves_no_trace_of_its_pixels(clinic):
    clinic.set(audit_share=1)
    site, copies = clinic.site, [clinic.upload(scan=clinic.scan(7)) for _ in range(2)]
    clinic.read(copies[0], Label.GLIOMA)
    before, profiles = field(clinic), site.database.frame(select(StudyProfile))
    for each in copies:
        delete(clinic, each)
        assert (field(clinic), site.reads.owed(clinic.colleague)) == (before, (0, 0))
    kept = site.database.frame(select(DeletedResult))
    text = kept.to_csv() + site.database.frame(select(DeletedReview)).to_csv()
    for name in ("result_id", "case_id", "study", "audit_draw", "analysed_at"):
        assert str(profiles[name][0]) not in text
    assert clinic.reviewer.id not in text
    assert {(at.minute % 15, at.second) for at in kept["at"]} == {(0, 0)}


def test_deleted_received_studies_stay_in_their_periods_and_scanners_figures(ledger):
    ledger.add(20, read="none", scanner=NEW)
    ledger.add(10, read="glioma", scanner=NEW, label="none", sequences=("flair",))
    before = ledger.report("2026-03-01", "2026-03-01").field_accuracy
    wrong = select(StoredCase).join(StudyProfile, StudyProfile.case_id == StoredCase.id)
    with ledger.database.writing() as session:
        for case in session.exec(wrong.where(StudyProfile.sequence == "flair")).all():
            erase(session, OPERATOR, case)
    after = ledger.report("2026-03-01", "2026-03-01").field_accuracy
    assert (after.overall, after.by["scanner"]) == (before.overall, before.by["scanner"])
    assert after.overall.error.value == pytest.approx(10 / 30)
    assert ledger.report("2026-03-02").field_accuracy.answers == 0
