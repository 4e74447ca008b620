import nibabel

from candidscan.data.vocabulary import Sequence
from candidscan.review.reports.filing import Claim
from candidscan.review.reports.queue import Filters
from candidscan.service.intake.cases import answers_hidden, takes_scale
from candidscan.service.intake.receiving import Intake
from candidscan.service.vocabulary import Consent, ReportKind
from tests.builders import (
    GUEST,
    STRANGER,
    add_sample,
    dicom_datasets,
    files_of,
    make_admin,
    noise,
    readings,
    redo,
    sample_png,
    with_result,
)


def test_an_upload_becomes_one_case_for_each_study_and_folder(site):
    series = [
        {"PatientID": "A"},
        {"PatientID": "B"},
        {"PatientID": "A"},
        {"PatientID": "A", "FrameOfReferenceUID": "1.2.9"},
        {"PatientID": "A", "StudyInstanceUID": "1.2.8"},
    ]
    files = files_of([dicom_datasets(noise(1, 8, 8), **tags)[0] for tags in series])
    intake = Intake(site.analyses, GUEST)
    for scan in readings(files | dict.fromkeys(["x/1.png", "x/2.png", "y/1.png"], sample_png())):
        intake.add(scan)
    cases = site.cases.of_upload(GUEST, intake.upload_id)
    spaces = [[stored.space for stored in case.series] for case in cases]
    assert spaces == [[None, None], [None], [0, 0, 2], [0], [0]]
    assert len({case.row.code for case in cases}) == 5


def test_several_peoples_nifti_files_in_one_folder_become_a_case_each(site):
    names = ("x/P01_flair.nii", "x/P02_flair.nii", "x/P01_t1ce.nii")
    intake, nifti = Intake(site.analyses, GUEST), nibabel.Nifti1Image(noise(4, 4, 4), None)
    first, second, third = map(intake.add, readings(dict.fromkeys(names, nifti.to_bytes())))
    assert first.case_id == third.case_id != second.case_id


def test_cases_are_found_by_code_or_label_newest_first(site):
    older, newer = (add_sample(site).case_id for _ in range(2))
    add_sample(site, STRANGER)
    site.cases.set_label(GUEST, older, " 50% Follow-up\n")

    def found(words):
        return [case.row.id for case in site.cases.search(GUEST, words, skip=0, count=9)]

    assert (found(""), found("follow"), found("%"), found("_")) == (
        [newer, older],
        [older],
        [older],
        [],
    )
    assert found(site.cases.get(GUEST, newer).row.code.lower()) == [newer]
    assert site.cases.count(GUEST, "") == 2


def test_deleting_a_case_removes_its_scans_answers_and_reports_and_nothing_else(site, tmp_path):
    kept, gone = add_sample(site), add_sample(site)
    site.reports.file_on_series(
        GUEST, with_result(site, redo(site, gone, child=True)), Claim(kind=ReportKind.OTHER)
    )
    site.cases.delete(GUEST, gone.case_id)
    assert [path.name for path in (tmp_path / "home/scans").iterdir()] == [kept.scan_id]
    assert site.analyses.visible_to(GUEST, gone.id) is None
    assert site.queue.count(make_admin(site), Filters()) == 0
    assert site.reports.file_on_series(GUEST, kept, Claim(kind=ReportKind.OTHER)).id == 2


def test_nobody_changes_or_deletes_anothers_case(site):
    case_id = add_sample(site).case_id
    for other in (STRANGER, make_admin(site)):
        site.cases.set_label(other, case_id, "mine")
        site.cases.hide_answer(other, case_id, hidden=True)
        site.cases.set_consent(other, case_id, Consent.TRAINING)
        site.cases.delete(other, case_id)
    row = site.cases.get(GUEST, case_id).row
    assert (row.label, row.answer_hidden, row.consent) == ("", False, "private")


def test_a_comparison_offers_the_same_sequence_first_and_hides_both_answers_or_none(clinic):
    cases, intake = clinic.site.cases, Intake(clinic.site.analyses, clinic.clinician)
    for sequence in (Sequence.T2, Sequence.FLAIR, Sequence.T1C):
        clinic.model.answer["sequence"] = sequence
        stored = intake.add(clinic.scan())
    ids = {stored.case_id, clinic.upload(answer_hidden=True).case_id, "absent"}
    study, single = cases.among(clinic.clinician, ids)
    assert [study.comparable(of) for of in (None, "FLAIR", "T2")] == [
        [2, 1, 0],
        [1, 2, 0],
        [0, 2, 1],
    ]
    assert (answers_hidden([study, single]), answers_hidden([study, study])) == (True, False)
    assert (study.numbered("3").id, study.numbered("4"), single.numbered("").position) == (
        stored.id,
        None,
        0,
    )
    assert takes_scale(stored)
