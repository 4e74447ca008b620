"""What counts as one study, and which of its results is scored."""

from dataclasses import astuple

import pytest
from sqlmodel import update

from candidscan.data.vocabulary import Label
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.reports.filing import Claim
from candidscan.review.statistics.models import read_model_studies
from candidscan.review.statistics.studies import read_results, read_studies
from candidscan.service.storage.review_tables import Read
from candidscan.service.vocabulary import Consent, Factor, ReportKind


def counted(clinic):
    """Studies, the share that is wrong, and confirmed reports among the patterns."""
    field = Field.of(clinic.site.database).overall()
    patterns = clinic.site.patterns.ranked(clinic.admin).set_index("value")
    return field.studies, field.figures.error.value, patterns.confirmed["picture"]


def test_a_study_of_many_series_counts_and_is_read_once(clinic):
    clinic.set(audit_share=1)
    reads, result = clinic.site.reads, clinic.study(Label.NONE, Label.GLIOMA, Label.NONE)
    assert (reads.owed(clinic.reviewer), reads.next_for(clinic.reviewer).id) == ((1, 1), result.id)
    reads.record(clinic.reviewer, result, Label.GLIOMA)
    assert (reads.owed(clinic.colleague), counted(clinic)) == ((0, 0), (1, 0, 0))


def test_a_confirmed_error_stays_counted_when_the_scan_is_analysed_again(clinic):
    clinic.confirm(clinic.report(stored := clinic.upload(Label.NONE)))
    assert clinic.result(clinic.redo(stored, Label.GLIOMA, child=True)).label == "glioma"
    assert counted(clinic) == (1, 1, 1)


def test_an_error_that_is_confirmed_on_a_later_version_is_counted(clinic):
    again = clinic.redo(clinic.upload(Label.GLIOMA), Label.NONE, child=True)
    clinic.confirm(clinic.report(again))
    assert counted(clinic) == (1, 1, 1)


@pytest.mark.parametrize("reported", [0, 1])
@pytest.mark.parametrize("consent", [Consent.REVIEW, Consent.PRIVATE])
def test_a_confirmed_error_stays_counted_when_the_study_is_sent_twice(clinic, reported, consent):
    clinic.set(audit_share=1)
    copies = [
        clinic.study(Label.NONE, Label.NONE, numbers=(7, 8), consent=consent),
        clinic.study(Label.NONE, Label.NONE, numbers=(8, 7)),
    ]
    claim = Claim(kind=ReportKind.MISSED_TUMOUR)
    clinic.confirm(clinic.site.reports.file(clinic.clinician, copies[reported], claim))
    assert (counted(clinic), clinic.site.reads.owed(clinic.colleague)) == ((1, 1, 1), (0, 0))


def test_an_error_that_the_audit_found_stays_counted_while_a_repeat_is_reported(clinic):
    clinic.set(audit_share=1)
    clinic.read(first := clinic.upload(scan=clinic.scan(7)), Label.GLIOMA)
    clinic.redo(first, Label.GLIOMA, child=True)
    clinic.report(clinic.upload(scan=clinic.scan(7)))
    assert counted(clinic) == (1, 1, 0)
    assert Field.of(clinic.site.database).overall().unsettled == 0


def test_one_read_scores_every_model_that_answered_the_study(clinic):
    clinic.set(audit_share=1)
    site, stored = clinic.site, clinic.upload(Label.NONE)
    serving = stored.model
    clinic.shadow(stored, "other 12345678", "glioma")
    assert site.reads.owed(clinic.reviewer) == (1, 1)
    clinic.read(stored, Label.GLIOMA)
    studies = read_studies(site.database, read_results(site.database, with_shadows=True))
    errors = {name: of.figures.error.value for name, of in Field(studies).by(Factor.MODEL).items()}
    assert errors == {serving: 1, "other 12345678": 0}
    assert list(Field.of(site.database).by(Factor.MODEL)) == [serving]


@pytest.mark.parametrize("answered_before", [True, False])
def test_a_shadow_keeps_a_corrected_study_and_is_scored_on_the_series_that_were_reviewed(
    clinic, answered_before
):
    clinic.confirm(clinic.report(stored := clinic.upload(Label.NONE)))
    if answered_before:
        clinic.shadow(stored, "other 1", "none")
    clinic.redo(stored, Label.GLIOMA, child=True)
    clinic.shadow(stored, "other 1", "glioma")
    for _ in ("stored", "deleted"):
        own = Field(read_model_studies(clinic.site.database, "other 1")).overall()
        assert (own.studies, own.figures.error.value) == (1, answered_before)
        if clinic.site.analyses.visible_to(clinic.clinician, stored.id):
            clinic.site.erasure.by_code(clinic.admin, clinic.site.cases.code_of(stored))


def test_an_earlier_read_of_one_clear_series_does_not_refute_a_mark_on_another(clinic):
    clinic.set(audit_share=1)
    result = clinic.study(Label.NONE, Label.GLIOMA)
    clinic.site.reads.record(clinic.reviewer, result, Label.NONE)
    unsettled = []
    for analysis_id in result.analysis_ids:
        with clinic.site.database.writing() as session:
            session.exec(update(Read).values(analysis_id=analysis_id))
        unsettled.append(Field.of(clinic.site.database).overall().unsettled)
    assert unsettled == [1, 0]


@pytest.mark.parametrize(
    ("truths", "least_width"), [(("none", "glioma"), 0.75), (("none",) * 2, 0.5)]
)
def test_the_studies_of_one_patient_do_not_count_as_many_patients(ledger, truths, least_width):
    for patient, truth in enumerate(truths):
        ledger.add(8, read=truth, patient=str(patient))
    ledger.store()
    found = Field.of(ledger.database).overall()
    assert (found.audited, found.error, found.reads_missing(16)) == (16, None, 8)
    _, low, high = astuple(found.figures.error)
    assert high - low > least_width  # 16 patients would give 0.45 and 0.2
