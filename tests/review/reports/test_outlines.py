import gzip
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from alembic import command
from fastapi import FastAPI
from starlette.testclient import TestClient

from candidscan.bench.running.jobs import untracked
from candidscan.bench.scoring.overlap import true_mask
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import read_manifest
from candidscan.data.vocabulary import FileKind, Label
from candidscan.pages.http.api.app import api
from candidscan.pages.http.scan_routes import scan_routes
from candidscan.pages.widgets.viewer_data import Draft, Encoding
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import Claim
from candidscan.review.reports.outlines import passed_over
from candidscan.review.reports.subjects import Loop, Marks
from candidscan.review.reports.training_sets import export_set
from candidscan.service.errors import ConflictError, SiteError
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.database import Database, migration_config
from candidscan.service.storage.encryption import SUFFIX, Key
from candidscan.service.storage.integrity import check_scans
from candidscan.service.storage.restore import restore
from candidscan.service.vocabulary import Consent, OutlineSource, ReportKind, ReportStatus
from tests.builders import open_site
from tests.scripted import SQUARE, Clinic
from tests.studies import ball, head_scan


def with_rows(*rows):
    mask = SQUARE.copy()
    mask[0, rows, :3] = True
    return mask


def save(clinic, by, stored, mask, **options):
    return clinic.site.outlines.save(by, stored, mask, OutlineSource.EDITOR, **options)


def exported(clinic, folder):
    """The mask of the only scan in a new training set, and who outlined it."""
    export_set(clinic.admin, clinic.site.database, clinic.site.outlines, folder, untracked)
    (path,) = [each for each in folder.glob("*.csv") if len(each.read_text().splitlines()) > 1]
    (case,) = read_manifest(path)
    mask = true_mask(case, read_one(case.image)).tolist() if case.text("mask") else None
    return mask, case.text("outlined_by")


@pytest.fixture
def stored(clinic):
    return clinic.upload(Label.GLIOMA, consent=Consent.TRAINING)


def test_a_training_set_takes_only_what_a_reviewer_saw_or_drew(clinic, stored, tmp_path):
    site, report = clinic.site, clinic.report(stored, ReportKind.POOR_OUTLINE)
    with pytest.raises(SiteError, match="model's own outline"):
        save(clinic, clinic.clinician, stored, SQUARE)
    save(clinic, clinic.clinician, stored, with_rows(0))
    with pytest.raises(ConflictError):  # the reviewer has not seen that version
        clinic.confirm(report)
    report = clinic.confirm(site.reports.numbered(report.id))
    save(clinic, clinic.clinician, stored, with_rows(1))
    assert exported(clinic, tmp_path / "a") == (with_rows(0).tolist(), "reporter")

    report = site.triage.reopen(clinic.reviewer, Seen.of(report))
    site.triage.decide(clinic.reviewer, Seen.of(report), ReportStatus.DISMISSED, Label.GLIOMA)
    assert exported(clinic, tmp_path / "b") == (None, "")
    save(clinic, clinic.colleague, stored, with_rows(2))
    assert exported(clinic, tmp_path / "c") == (with_rows(2).tolist(), "reviewer")
    save(clinic, clinic.colleague, stored, SQUARE)
    assert exported(clinic, tmp_path / "d") == (None, "")


def test_a_report_on_one_series_brings_and_takes_back_the_outlines_of_others(clinic, tmp_path):
    site, folder = clinic.site, tmp_path / "set"
    picture = clinic.scan
    clinic.scan = lambda number: replace(picture(number), kind=FileKind.DICOM)
    result = clinic.study("glioma", "glioma", "glioma", consent=Consent.TRAINING)
    named, corrected, _ = site.results.series_of(result)
    save(clinic, clinic.clinician, corrected, with_rows(0))
    site.outlines.note_opened(clinic.reviewer, corrected, 1)
    report = clinic.confirm(clinic.report(named, ReportKind.POOR_OUTLINE))
    export_set(clinic.admin, site.database, site.outlines, folder, untracked)
    scans = {each.name: any(each.glob("mask.*")) for each in folder.glob("scans/*")}
    assert scans == {named.scan_id: False, corrected.scan_id: True}
    site.reports.withdraw(clinic.clinician, report.id)
    assert (list(folder.glob("scans/*")), site.outlines.versions(corrected)) == ([], [])


def test_confirm_approves_no_outline_that_its_reviewer_left_unopened(clinic, tmp_path):
    site, result = clinic.site, clinic.study(*["glioma"] * 4, consent=Consent.TRAINING)
    series = opened, emptied, outdated, unopened = site.results.series_of(result)
    for each in series:
        save(clinic, clinic.clinician, each, with_rows(0) & (each is not emptied))
    report = site.reports.file(clinic.clinician, result, Claim(kind=ReportKind.POOR_OUTLINE))
    reviewer, colleague = (client(site, each) for each in (clinic.reviewer, clinic.colleague))
    for each, part in ((opened, "1/runs"), (emptied, "1.nii.gz"), (outdated, "1/runs")):
        assert reviewer.get(f"/scans/{each.id}/outlines/{part}").is_success
    save(clinic, clinic.clinician, outdated, with_rows(1))
    assert reviewer.get(f"/scans/{unopened.id}/outlines/0/runs").is_success
    assert colleague.get(f"/scans/{unopened.id}/outlines/1/runs").is_success
    report = site.reports.numbered(report.id)
    with pytest.raises(SiteError, match="Open it to confirm it"):
        site.triage.decide_as_implied(clinic.reviewer, Seen.of(report), ReportStatus.CONFIRMED)
    clinic.confirm(report)
    assert reviewer.get(f"/scans/{unopened.id}/outlines/1/runs").is_success  # too late
    approved = [site.outlines.approved(each) for each in series]
    assert [each and each.number for each in approved] == [1, 1, 1, None]

    # These are loose pictures, so each takes its label from its outline and not from the study.
    done = export_set(clinic.admin, site.database, site.outlines, tmp_path / "set", untracked)
    rows = pd.concat(map(pd.read_csv, tmp_path.glob("set/*.csv"))).set_index("case_id")
    labels = [rows.label.get(each.scan_id) for each in series]
    assert (labels, rows["mask"].count()) == (["tumour", "none", "tumour", None], 2)
    assert sorted(each.partition("series ")[2] for each in done.unused_outlines) == [
        f"{number} is not in the set: no reviewer has approved it." for number in (3, 4)
    ]


def test_a_repeated_upload_displaces_an_outline_only_by_contradicting_it(clinic, tmp_path):
    site = clinic.site
    first, second, third = (
        clinic.upload(Label.GLIOMA, clinic.scan(7), by, Consent.TRAINING)
        for by in (clinic.clinician, clinic.colleague, clinic.admin)
    )
    save(clinic, clinic.clinician, first, with_rows(0))
    clinic.confirm(clinic.report(first, ReportKind.POOR_OUTLINE))
    clinic.confirm(clinic.report(second, ReportKind.POOR_OUTLINE, clinic.colleague))
    assert exported(clinic, tmp_path / "a") == (with_rows(0).tolist(), "reporter")
    clinic.confirm(clinic.report(third, ReportKind.NORMAL_MARKED, clinic.admin), Label.NONE)
    done = export_set(clinic.admin, site.database, site.outlines, tmp_path / "b", untracked)
    assert ["a repeat" in each for each in done.unused_outlines] == [True]


def test_versions_are_encrypted_restored_and_erased_with_their_case(pipeline, tmp_path):
    key, home, file = Key.create(tmp_path / "key"), tmp_path / "new", tmp_path / "backup"
    clinic = Clinic(pipeline, tmp_path / "home", key=key)
    stored = clinic.upload(Label.GLIOMA)
    for row in (0, 1):
        save(clinic, clinic.clinician, stored, with_rows(row))
    assert [each.suffix for each in clinic.home.rglob("corrected-*")] == [SUFFIX] * 2
    back_up(clinic.site.database, clinic.home, file, key)
    home.mkdir()
    restore(file, Database(f"sqlite:///{home}/candidscan.db"), home, key)
    site = open_site(clinic.model, home, key=key)
    assert site.outlines.versions(stored) == clinic.site.outlines.versions(stored)
    assert all(np.array_equal(site.outlines.mask(stored, n + 1), with_rows(n)) for n in (0, 1))
    site.cases.delete(clinic.clinician, stored.case_id)
    assert (site.outlines.versions(stored), list(home.rglob("corrected-*"))) == ([], [])


def test_a_blind_second_read_approves_no_version_that_came_after_the_first(clinic, stored):
    first = save(clinic, clinic.clinician, stored, with_rows(0))
    seen = Seen.of(clinic.report(stored, ReportKind.POOR_OUTLINE))
    clinic.site.triage.ask_second_read(clinic.reviewer, seen, ReportStatus.CONFIRMED, Label.GLIOMA)
    save(clinic, clinic.clinician, stored, with_rows(1))
    clinic.read(stored, Label.GLIOMA, clinic.colleague)
    assert clinic.site.outlines.approved(stored).id == first.id


def test_two_who_edit_at_once_both_keep_their_work_and_can_combine_it(clinic, stored):
    outlines, erased = clinic.site.outlines, with_rows(1)
    erased[0, 8] = False
    with pytest.raises(PermissionError):
        save(clinic, clinic.reviewer, stored, erased)
    clinic.report(stored)
    for _ in range(2):
        save(clinic, clinic.clinician, stored, with_rows(0), based_on=0, version_id="a" * 32)
        save(clinic, clinic.reviewer, stored, erased, based_on=0, version_id="b" * 32)
    versions = outlines.versions(clinic.redo(stored, Label.NONE, child=True))
    assert [(each.number, each.author) for each in versions] == [(1, "clinician"), (2, "reviewer")]
    assert passed_over(versions) == versions[0]
    outlines.combine(clinic.reviewer, stored, 2)
    erased[0, 0, :3] = True
    assert np.array_equal(outlines.mask(stored, 3), erased)
    assert np.array_equal(outlines.mask(stored, 1), with_rows(0))
    assert passed_over(outlines.versions(stored)) is None


def test_a_version_is_checked_like_its_scan_and_goes_with_its_report(clinic, stored):
    site, report = clinic.site, clinic.report(stored)
    save(clinic, clinic.reviewer, stored, with_rows(0))
    (file,) = clinic.home.rglob("corrected-*")
    file.write_bytes(file.read_bytes()[:-9])
    url = site.database.engine.url.render_as_string(hide_password=False)
    _, (damage,) = check_scans(url, clinic.home / "scans", None)
    assert file.name in str(damage)
    site.reports.withdraw(clinic.clinician, report.id)
    assert (site.outlines.versions(stored), file.exists()) == ([], False)


def test_the_loops_of_a_released_site_become_its_first_version(clinic, stored, tmp_path):
    loop = Loop(slice=0, corners=[(0.5, 0.5), (2.5, 0.5), (2.5, 1.5), (0.5, 1.5)])
    clinic.confirm(clinic.report(stored, ReportKind.POOR_OUTLINE, marks=Marks(loops=[loop])))
    assert exported(clinic, tmp_path / "filed") == (with_rows(0, 1).tolist(), "reporter")
    with clinic.site.database.engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE outline_version")
        command.stamp(migration_config(connection), "0015")
        command.upgrade(migration_config(connection), "+1")
    assert [each.author for each in clinic.site.outlines.versions(stored)] == ["clinician"]
    assert exported(clinic, tmp_path / "migrated") == (with_rows(0, 1).tolist(), "reporter")


def test_a_thinned_draft_changes_only_what_was_drawn_on():
    base = np.zeros((1, 5, 5), bool)
    base[0, 3, 3] = True
    mask = Draft(id="0" * 32, based_on=0, runs=[2, 3]).on(base, Encoding(0, 1, stride=2))
    assert np.argwhere(mask[0]).tolist() == [[0, 4], [1, 4], [3, 3]]


def client(site, user):
    app = FastAPI(routes=scan_routes(site))
    app.mount("/api/v1", api(site))

    async def as_user(scope, receive, send):
        await app(scope | {"state": {"user": user}}, receive, send)

    return TestClient(as_user)


def test_a_scan_goes_out_and_its_outline_comes_back_over_http(clinic):
    stored = clinic.upload(scan=(head := head_scan()), consent=Consent.PRIVATE)
    owner, reviewer = (client(clinic.site, each) for each in (clinic.clinician, clinic.reviewer))
    scan_url, url = f"/scans/{stored.id}/scan.nii.gz", f"/api/v1/analyses/{stored.id}/outlines"

    def opened(response):
        return nibabel.Nifti1Image.from_bytes(gzip.decompress(response.content))

    image = opened(owner.get(scan_url))
    lesion = head.to_source(ball(head, (20, 0, 20), 12)).astype(np.uint8)
    file = {"file": ("mine.nii", nibabel.Nifti1Image(lesion, image.affine).to_bytes())}
    assert (reviewer.get(scan_url).status_code, reviewer.post(url, files=file).status_code) == (
        404,
        404,
    )
    first, again = (owner.post(url, files=file).json() for _ in range(2))
    ml = lesion.sum() * np.prod(image.header.get_zooms()) / 1000
    assert (first, first["version"], first["volume_ml"]) == (again, 1, pytest.approx(ml, abs=0.01))
    refusal = owner.post(url, files={"file": ("notes.txt", b"words")})
    assert (refusal.status_code, refusal.json()["detail"][:19]) == (422, "notes.txt: it is no")

    clinic.confirm(clinic.report(stored))
    (listed,) = reviewer.get(url).json()["items"]
    assert (listed["author"], listed["approved"]) == ("clinician", True)
    assert np.array_equal(opened(reviewer.get(listed["url"])).dataobj, lesion)
    eye = head.to_source(ball(head, (34, 64, -40), 8))
    assert image.get_fdata()[eye].all()
    assert not opened(reviewer.get(scan_url)).get_fdata()[eye].any()
    faceless = clinic.report(clinic.upload(scan=clinic.scan(slices=8))).analysis_id
    assert "Only its uploader" in reviewer.get(f"/scans/{faceless}/scan.nii.gz").text
