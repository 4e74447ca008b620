from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import select
from sqlmodel import SQLModel

from candidscan.bench.running.jobs import untracked
from candidscan.bench.scoring.overlap import true_mask
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import read_manifest
from candidscan.data.tables.table import read_table
from candidscan.data.vocabulary import Label
from candidscan.review.readings import Diagnosis
from candidscan.review.reports.subjects import Loop, Marks, Point
from candidscan.review.reports.training_sets import export_set
from candidscan.service.intake.receiving import Intake
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Consent, ReportKind, SetPart
from tests.scripted import SQUARE
from tests.studies import ball, head_scan

CORNER = Marks(loops=[Loop(slice=0, corners=[(0.5, 0.5), (3.5, 0.5), (3.5, 3.5), (0.5, 3.5)])])


def export(clinic, name):
    folder = clinic.home.parent / name
    export_set(clinic.admin, clinic.site.database, clinic.site.outlines, folder, untracked)
    return folder


def listed(folder):
    tables = {part: read_table(folder / f"{part}.csv", ["case_id"]) for part in SetPart}
    return {row.text("case_id"): part for part, rows in tables.items() for row in rows}


def reviewed(clinic, consent=Consent.TRAINING, **options):
    stored = clinic.upload(Label.TUMOUR, consent=consent, **options)
    clinic.confirm(clinic.report(stored, marks=CORNER))
    return stored


def traces(clinic, stored):
    """Outside the audit log, which keeps only that something happened."""
    tables = [table for table in SQLModel.metadata.sorted_tables if table.name != "event"]
    texts = {t.name: clinic.site.database.frame(select(t)).to_csv() for t in tables}
    texts |= {str(path): path.name for path in clinic.home.parent.rglob("*")}
    texts |= {str(path): path.read_text() for path in clinic.home.parent.rglob("*.csv")}
    ids = (stored.id, stored.scan_id, stored.case_id)
    return [where for where, text in texts.items() if any(each in text for each in ids)]


@pytest.mark.parametrize("how", ["owner", "admin", "retention"])
def test_deleting_reaches_masks_embeddings_reads_and_training_sets(clinic, how):
    site, clinic.model.embedding = clinic.site, np.ones(384) / 384**0.5
    clinic.set(audit_share=1)
    gone = clinic.upload(Label.TUMOUR, consent=Consent.TRAINING, at=now() - timedelta(days=31))
    clinic.read(gone, Label.GLIOMA, clinic.colleague)
    clinic.confirm(clinic.report(gone, marks=CORNER))
    kept, folder = reviewed(clinic), export(clinic, "set")
    assert {"embedding", "read", "set_member"} < set(traces(clinic, gone))
    if how == "owner":
        site.cases.delete(clinic.clinician, gone.case_id)
    elif how == "admin":
        site.erasure.by_code(clinic.admin, site.cases.code_of(gone).lower())
    else:
        clinic.set(retention_days=30)
        site.tidy()
    assert traces(clinic, gone) == []
    assert list(listed(folder)) == [kept.scan_id]
    assert site.analyses.result_of(kept).mask.any()


def test_a_brief_case_goes_after_a_day_unless_it_was_reported(clinic):
    ages = (timedelta(hours=hours) for hours in (25, 25, 23))
    cases = [clinic.upload(consent=Consent.BRIEF, at=now() - age) for age in ages]
    clinic.report(cases[1])
    clinic.site.tidy()
    assert [bool(traces(clinic, each)) for each in cases] == [False, True, True]


def test_withdrawing_consent_takes_a_scan_out_of_exported_sets(clinic):
    stored, folder = reviewed(clinic), export(clinic, "set")
    clinic.site.cases.set_consent(clinic.clinician, stored.case_id, Consent.REVIEW)
    assert (listed(folder), list(folder.rglob("*.png"))) == ({}, [])


def test_a_diagnosis_is_exported_beside_its_label_until_its_report_is_withdrawn(clinic):
    stored = clinic.upload(Label.GLIOMA, consent=Consent.TRAINING)
    report = clinic.report(stored, ReportKind.WRONG_TYPE, marks=CORNER)
    clinic.confirm(report, Diagnosis.ABSCESS)
    (part,) = listed(folder := export(clinic, "set")).values()
    (case,) = read_manifest(folder / f"{part}.csv")
    assert (case.label, case.text("diagnosis"), case.text("mask")) == ("none", "abscess", "")
    clinic.site.reports.withdraw(clinic.clinician, report.id)
    assert (listed(folder), list(folder.rglob("*.png"))) == ({}, [])


@pytest.mark.parametrize("slices", [1, 3])
def test_an_export_holds_only_reviewed_consented_scans_with_the_corrected_outline(clinic, slices):
    scan = clinic.scan(slices=slices)
    stored = reviewed(clinic, scan=scan)
    reviewed(clinic, Consent.REVIEW)
    clinic.report(clinic.upload(consent=Consent.TRAINING))
    ((scan_id, part),) = listed(folder := export(clinic, "set")).items()
    (case,) = read_manifest(folder / f"{part}.csv")
    expected = np.repeat(SQUARE, slices, axis=0)
    expected[0, :4, :4] = True
    assert (scan_id, case.label) == (stored.scan_id, "glioma")
    read = read_one(case.image)
    assert np.array_equal(read.voxels, clinic.site.scans.voxels(scan_id))
    assert np.array_equal(true_mask(case, read), expected)


def test_an_exported_head_has_no_face_and_a_volume_that_is_no_whole_head_stays_here(clinic):
    head, folder = head_scan(), clinic.home.parent / "set"
    left_eye, right_eye = (ball(head, (x, 64, -40), 8) for x in (-34, 34))
    index, row, column = np.argwhere(left_eye).mean(axis=0)
    stored = clinic.upload(scan=head, consent=Consent.TRAINING)
    clinic.confirm(
        clinic.report(stored, marks=Marks(point=Point(slice=round(index), x=column, y=row)))
    )
    unplaced = reviewed(clinic, scan=clinic.scan(slices=8))
    site = clinic.site
    parts, left_out, _ = export_set(clinic.admin, site.database, site.outlines, folder, untracked)
    assert (list(listed(folder)), parts.total(), left_out) == ([stored.scan_id], 1, 1)
    assert not (folder / "scans" / unplaced.scan_id).exists()
    exported = read_one(next(folder.rglob("image.nii.gz"))).voxels
    assert (head.voxels[right_eye].all(), exported[right_eye].any()) == (True, False)
    assert np.array_equal(exported[left_eye], head.voxels[left_eye])


def test_a_case_and_its_repeats_stay_on_one_side_for_good(clinic):
    cases = []
    for number in range(12):
        intake = Intake(clinic.site.analyses, clinic.clinician, consent=Consent.TRAINING)
        cases.append([intake.add(clinic.scan(2 * number + 1 - series)) for series in range(2)])
        for stored in cases[-1]:
            clinic.confirm(clinic.report(stored))
    first = listed(export(clinic, "first"))
    assert set(first.values()) == set(SetPart)
    assert all(first[a.scan_id] == first[b.scan_id] for a, b in cases)
    repeats = [reviewed(clinic, scan=clinic.scan(2 * number)) for number in range(12)]
    second = listed(export(clinic, "second"))
    assert len(second) == 24
    assert [second[each.scan_id] for each in repeats] == [first[b.scan_id] for _, b in cases]
