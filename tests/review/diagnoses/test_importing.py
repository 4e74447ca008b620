import csv
import io
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats
from sqlmodel import select

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Label
from candidscan.review.diagnoses.concordance import by_source, read_diagnosed
from candidscan.review.diagnoses.rows import Reason, read_entries
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.queue import Filters
from candidscan.review.statistics.studies import read_studies
from candidscan.service.intake.access import Access
from candidscan.service.storage.backup import DATABASE_FILE, back_up
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import ImportedDiagnosis, Report
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import Consent, ReportKind, ReportStatus, Source
from tests.builders import head_volume
from tests.command_line import json_lines, run
from tests.received import new_study, run_due_jobs, series_of, take


@pytest.fixture(autouse=True)
def _no_audit(request):
    if "clinic" in request.fixturenames:
        request.getfixturevalue("clinic").set(audit_share=0)


def upload(clinic, reference, label=Label.NONE, **options):
    return name(clinic, clinic.upload(label, **options), reference)


def name(clinic, stored, reference):
    hashed = clinic.site.hashes.of_reference(reference)
    with clinic.site.database.writing() as session:
        session.get(StoredCase, stored.case_id).reference_hash = hashed
    return stored


def table(*rows, header=("reference", "diagnosis")):
    csv.writer(text := io.StringIO()).writerows([header, *rows])
    return text.getvalue().encode()


def imported(clinic, *rows, dry_run=False, **options):
    entries = read_entries(Path("table.csv"), table(*rows, **options))
    return clinic.site.diagnoses.take(clinic.admin, entries, dry_run=dry_run)


def all_of(clinic, kind):
    with clinic.site.database.session() as session:
        return session.exec(select(kind)).all()


def diagnoses(clinic):
    return {row.case_id: row.reading for row in all_of(clinic, ImportedDiagnosis)}


def test_each_row_is_used_or_listed_with_its_reason(clinic):
    good, _, _, _, _ = (upload(clinic, each) for each in ("a", "b", "c", "twice", "twice"))
    upload(clinic, "private", consent=Consent.PRIVATE)
    summary = imported(
        clinic,
        (" A ", "Tumour"),
        ("a", "Glioblastoma,\ngrade 4"),
        (),
        ("b", "glioma"),
        ("b", "meningioma"),
        ("c", "possible glioma"),
        ("c", "NA"),
        ("twice", "glioma"),
        ("private", "glioma"),
        ("", "glioma"),
        ("1.23457E+11", "glioma"),
        ("1234567890123450", "glioma"),
    )
    assert diagnoses(clinic) == {good.case_id: "glioma"}
    assert summary.left_out == {
        Reason.CONFLICTING: [5, 6],
        Reason.UNCERTAIN: [7],
        Reason.BLANK: [8],
        Reason.SEVERAL: [9],
        Reason.UNMATCHED: [10],
        Reason.NO_KEY: [11],
        Reason.MANGLED: [12, 13],
    }


@pytest.mark.parametrize(
    "typed", ["0012345", "12345", "12345.0", "12,345", '="0012345"', "'0012345"]
)
def test_a_number_is_known_however_a_spreadsheet_wrote_it(clinic, typed):
    stored = upload(clinic, "0012345")
    imported(clinic, (typed, "glioma"))
    assert diagnoses(clinic) == {stored.case_id: "glioma"}


def test_lost_zeros_are_not_guessed_between_two_cases(clinic):
    short, padded = upload(clinic, "77"), upload(clinic, "077")
    assert imported(clinic, ("77", "glioma")).left_out == {Reason.SEVERAL: [2]}
    imported(clinic, ("77", "glioma"), ("077", "stroke"))
    assert diagnoses(clinic) == {short.case_id: "glioma", padded.case_id: "stroke"}


@pytest.mark.parametrize(
    ("content", "cause"),
    {
        b"mrn,diagnosis\n1,glioma": "columns accession or reference and diagnosis or report",
        b"accession,diagnosis,final diagnosis\n1,a,b": "mean the same",
        b"accession,report\n": "no rows",
    }.items(),
)
def test_an_unusable_table_is_refused_with_the_cause(content, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_entries(Path("table.csv"), content)


def test_a_dry_run_stores_nothing_a_repeat_changes_nothing_and_a_correction_replaces(clinic):
    stored = upload(clinic, "a")
    assert imported(clinic, ("a", "glioma"), dry_run=True).new == 1
    assert not diagnoses(clinic)
    first, again = (imported(clinic, ("a", "glioma")) for _ in range(2))
    assert (first.new, first.sent_to_review, again.unchanged, again.sent_to_review) == (1, 1, 1, 0)
    (report,) = all_of(clinic, Report)
    assert (report.kind, report.stated_label, report.imported) == ("missed tumour", "glioma", True)

    text = imported(clinic, ("a", "Meningioma."), header=("ref", "Report text"))
    assert text.left_out == {Reason.OUTRANKED: [2]}
    assert imported(clinic, ("a", "stroke")).corrected == 1
    assert (diagnoses(clinic), all_of(clinic, Report)) == ({stored.case_id: "stroke"}, [])
    with pytest.raises(PermissionError):
        clinic.site.diagnoses.take(clinic.reviewer, [])


def test_a_decided_report_outlasts_a_correction_and_is_not_filed_twice(clinic):
    upload(clinic, "a")
    imported(clinic, ("a", "glioma"))
    clinic.confirm(all_of(clinic, Report)[0])
    assert imported(clinic, ("a", "lymphoma")).sent_to_review == 0
    assert [report.status for report in all_of(clinic, Report)] == [ReportStatus.CONFIRMED]
    assert clinic.site.diagnoses.forget_all(clinic.admin) == 1
    assert (diagnoses(clinic), all_of(clinic, Report)) == ({}, [])


def test_received_studies_are_matched_by_accession_and_no_text_is_kept(clinic, caplog):
    site, volume = clinic.site, head_volume(3)
    for number, tags in enumerate([{}, {}, {"Modality": "CT"}, {}]):
        run_due_jobs(site)
        study = new_study(AccessionNumber=f"XQ770{number}", PatientSex="F", PatientAge="060Y")
        take(site, series_of(study, volume + number, **tags))
    report = "Mrs Zanzibar, a 60-year-old woman.\nIMPRESSION: Left frontal meningioma."
    summary = imported(
        clinic,
        ("xq7700", report),
        ("XQ7701", "History: 31-year-old man. Impression: Normal."),
        ("XQ7702", report),
        ("XQ7703", report),
        header=("Accession No.", "Report"),
    )
    assert summary.left_out == {Reason.OTHER_PATIENT: [3], Reason.SKIPPED: [4], Reason.WAITING: [5]}
    (row,) = read_diagnosed(site.database).itertuples()
    assert (row.answer, row.diagnosis, row.source) == ("none", "meningioma", "extracted")
    assert row.received
    assert row.is_sent
    kept = (clinic.written() + caplog.text.encode()).lower()
    assert not any(word in kept for word in (b"zanzibar", b"xq7700", b"left frontal meningioma"))


def test_an_import_changes_neither_the_audit_nor_any_rate(clinic):
    site = clinic.site
    clinic.set(audit_share=1)
    stored = upload(clinic, "a")
    summary = imported(clinic, ("a", "glioma"))
    assert (summary.sent_to_review, summary.awaiting_audit) == (0, 1)
    assert site.analyses.visible_to(clinic.reviewer, stored.id, Access.ANSWER) is None

    site.reads.record(clinic.reviewer, site.reads.next_for(clinic.reviewer), Label.NONE)
    uploads, field = read_studies(site.database), Field.of(site.database).overall()
    site.tidy()
    clinic.confirm(all_of(clinic, Report)[0])
    pd.testing.assert_frame_equal(read_studies(site.database), uploads)
    assert Field.of(site.database).overall() == field
    assert site.queue.by_kind(clinic.admin).empty


def test_a_case_that_is_drawn_after_its_report_is_still_read_blind(clinic):
    site, stored = clinic.site, upload(clinic, "a")
    imported(clinic, ("a", "glioma"))
    clinic.set(audit_share=1)
    (report,) = all_of(clinic, Report)
    assert site.reads.would_spoil(clinic.colleague, report)
    site.triage.ask_second_read(
        clinic.reviewer, Seen.of(report), ReportStatus.CONFIRMED, Label.GLIOMA
    )
    clinic.read(stored, Label.GLIOMA, clinic.colleague)
    assert all_of(clinic, Report)[0].status == ReportStatus.CONFIRMED
    assert Field.of(site.database).overall().audited == 1


def test_the_uploader_never_meets_an_imports_report_and_can_file_their_own(clinic):
    site, stored = clinic.site, upload(clinic, "a")
    imported(clinic, ("a", "glioma"))
    assert site.reports.on_case(stored.case_id) == []
    assert site.queue.page(clinic.clinician, Filters(), skip=0, count=9) == ([], 0)
    with pytest.raises(PermissionError):
        site.reports.withdraw(clinic.clinician, all_of(clinic, Report)[0].id)
    clinic.report(stored, ReportKind.OTHER)
    site.tidy()
    assert [(each.kind, each.imported) for each in all_of(clinic, Report)] == [("other", False)]


def test_an_upload_of_two_series_counts_once_and_its_result_is_reported(clinic):
    result = name(clinic, clinic.study(Label.NONE, Label.GLIOMA), "a")
    imported(clinic, ("a", "normal"))
    assert list(read_diagnosed(clinic.site.database).answer) == ["glioma"]
    (report,) = all_of(clinic, Report)
    assert (report.result_id, report.analysis_id) == (result.id, None)
    assert report.kind == ReportKind.NORMAL_MARKED


def test_a_correction_counts_only_if_it_came_before_the_diagnosis(clinic):
    early, late = upload(clinic, "early"), upload(clinic, "late")
    clinic.redo(early, Label.GLIOMA, child=True)
    imported(clinic, ("early", "glioma"), ("late", "glioma"))
    clinic.redo(late, Label.GLIOMA, child=True)
    answers = read_diagnosed(clinic.site.database).set_index("case_id").answer
    assert answers.to_dict() == {early.case_id: "glioma", late.case_id: "none"}


def test_a_backup_holds_the_diagnoses(clinic, tmp_path):
    upload(clinic, "a")
    imported(clinic, ("a", "glioma"))
    back_up(clinic.site.database, clinic.home, tmp_path / "backup.zip", None)
    with zipfile.ZipFile(tmp_path / "backup.zip") as zipped:
        copy = Database(f"sqlite:///{zipped.extract(DATABASE_FILE, tmp_path)}")
    assert list(read_diagnosed(copy).diagnosis) == ["glioma"]
    copy.engine.dispose()


def test_a_diagnosis_goes_with_its_case_or_its_consent(clinic):
    deleted, withdrawn = upload(clinic, "a"), upload(clinic, "b")
    assert imported(clinic, ("a", "glioma"), ("b", "glioma")).sent_to_review == 2
    clinic.site.cases.delete(clinic.clinician, deleted.case_id)
    clinic.site.cases.set_consent(clinic.clinician, withdrawn.case_id, Consent.PRIVATE)
    assert (diagnoses(clinic), all_of(clinic, Report)) == ({}, [])


def test_concordance_counts_as_a_table_drawn_by_hand(clinic):
    pairs = [
        *[(Label.GLIOMA, "glioma")] * 7,
        (Label.GLIOMA, "metastasis"),
        (Label.MENINGIOMA, "tumour"),
        (Label.TUMOUR, "glioma"),
        *[(Label.NONE, "meningioma")] * 2,
        (Label.NONE, "stroke"),
        (Label.GLIOMA, "abscess"),
    ]
    for number, (label, _) in enumerate(pairs):
        upload(clinic, f"r{number}", label)
    clinic.model.answer |= {"finding": None, "reasons": ("Not a brain.",)}
    upload(clinic, "refused", label=None)
    imported(clinic, ("refused", "glioma"), *((f"r{n}", pair[1]) for n, pair in enumerate(pairs)))
    figures = by_source(read_diagnosed(clinic.site.database))
    own = figures[Source.STATED]
    assert (own.cases, own.refused, own.refused_tumours, own.disagreements) == (15, 1, 1, 4)
    tallies = (own.finding, own.sensitivity, own.specificity, own.type_agreement)
    assert [(t.agreeing, t.cases) for t in tallies] == [(11, 14), (10, 12), (1, 2), (7, 8)]
    assert own.sensitivity.share.low == pytest.approx(stats.beta.ppf(0.025, 10, 3))
    assert (own.specificity.share, figures[Source.EXTRACTED].cases) == (None, 0)


def test_the_command_imports_and_fails_where_no_row_fits(clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(clinic.home))
    monkeypatch.setenv("CANDIDSCAN_DATABASE_URL", clinic.url)
    (file := tmp_path / "truth.csv").write_bytes(table(("a", "glioma"), ("b", "x"), ("c", "x")))
    nothing = run("review", "truth", file, "--dry-run")
    assert (nothing.exit_code, "Rows 2-4: No case" in nothing.stdout) == (1, True)
    upload(clinic, "a")
    (line,) = json_lines(run("review", "truth", file, "--json"))
    assert (line["new"], line["left_out"]) == (1, {"unmatched": [3, 4]})
    assert line["concordance"]["stated"]["sensitivity"]["cases"] == 1
    assert "0 of 1: too few to tell" in run("review", "truth", file).stdout
