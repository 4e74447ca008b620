"""From a product's objects in the inbox to its stored answer, in any order."""

import logging
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pydicom.sr.codedict import codes
from pydicom.uid import ImplicitVRLittleEndian
from sqlmodel import select, update

from candidscan.service.accounts.user import OPERATOR, PACS
from candidscan.service.pacs import rules
from candidscan.service.pacs.sources import ForeignStudyError
from candidscan.service.products import answers, coverage, outlines, waiting
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.database import Database
from candidscan.service.storage.integrity import check_scans
from candidscan.service.storage.product_tables import ProductObject
from candidscan.service.storage.queue_tables import ReceivedSeries
from candidscan.service.storage.restore import restore
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Channel, TokenScope
from tests.builders import dicom_bytes, open_site
from tests.products import OEDEMA, VENTRICLE, group, report_of, seg_of
from tests.received import (
    NO_WAIT,
    PLANTED,
    new_study,
    received_studies,
    run_due_jobs,
    spooled,
    take,
)
from tests.scripted import SIDE
from tests.service.pacs.test_studies import only_case, send, small

VOXEL_ML = 0.005
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def box(first=1, side=6, at=3, slices=4):
    mask = np.zeros((slices, SIDE, SIDE), bool)
    mask[first : first + 2, at : at + side, 10 : 10 + side] = True
    return mask


def product_results(site):
    results = site.results.of_case(only_case(site).row.id, with_shadows=True)
    return [each for each in results if each.status == "shadow"]


def said(site):
    return [(r.model, r.finding, r.answer.volumes_ml.whole) for r in product_results(site)]


def drawn(site, position=0):
    stored = only_case(site).series[position]
    return site.results.outline_on(product_results(site)[-1], stored)


def coverage_of(site):
    (listed,) = site.products.listed(OPERATOR)
    return listed.coverage


def let_a_week_pass(site):
    past = now() - timedelta(seconds=1)
    with site.database.writing() as session:
        session.exec(update(ReceivedSeries).values(held_until=past))
        due = update(ProductObject).where(ProductObject.waits_until.is_not(None))
        session.exec(due.values(waits_until=past))
    site.tidy()


def test_seg_and_report_long_after_the_images_are_one_answer_and_change_nothing_else(
    clinic, site, caplog
):
    caplog.set_level(logging.INFO)
    study = new_study()
    first, outlined = small(study), small(study, seed=1)
    send(site, first, outlined)
    let_a_week_pass(site)
    site.policies.change(OPERATOR, send_to="dicom://PACS@127.0.0.1:104")
    before = received_studies(site), only_case(site)
    assert coverage_of(site).causes == {coverage.SENT_NOTHING: 1}

    segment = ("Tumor of Zebulon", codes.SCT.Neoplasm, codes.SCT.MorphologicallyAbnormalStructure)
    seg = seg_of(outlined, box(), [segment], manufacturer=" ACME AI ")
    text = group("Zebulon's lesion", "Glioma", (999, "mm3"))
    report = report_of(outlined, text, seg=seg, software_versions="toolkit 9")
    send(site, [report, seg])
    (result,) = product_results(site)
    assert (said(site), result.label) == ([("acme 2.1", True, 72 * VOXEL_ML)], "glioma")
    position = result.answer.reference
    assert np.array_equal(drawn(site, position), box())
    scan = site.scans.load(only_case(site).series[position].scan_id)
    assert np.array_equal(scan.voxels[0], outlined[0].pixel_array)

    assert (received_studies(site), only_case(site)) == before
    assert site.jobs.counts() == {("study", "done"): 1, ("product", "done"): 1}
    assert (coverage_of(site).answered, spooled(site)) == (1, [])
    uids = [each.value for each in (*seg, *report) if each.keyword.endswith("InstanceUID")]
    written = clinic.written() + caplog.text.encode()
    assert [
        each for each in ("Zebulon", *PLANTED.values(), *uids) if each.encode() in written
    ] == []

    site.cases.delete(PACS, result.case_id)
    with site.database.session() as session:
        assert session.exec(select(ProductObject)).all() == []


def test_an_early_object_waits_encrypted_and_outlasts_a_backup(clinic, site, tmp_path):
    series = small(new_study())
    send(site, [seg_of(series, box())])
    site.tidy()
    assert (len(spooled(site)), received_studies(site)) == (1, [])
    assert (b"Zebulon" in clinic.written(), coverage_of(site).unused_objects.total()) == (False, 1)

    def restored(old, name):
        back_up(old.database, old.spool.folder.parent, backup := tmp_path / f"{name}.zip", None)
        (home := tmp_path / name).mkdir()
        restore(backup, Database(f"sqlite:///{home}/candidscan.db"), home, None)
        return open_site(clinic.model, home)

    site = restored(site, "second")
    send(site, series)
    assert (said(site), spooled(site)) == ([("acme 2.1", True, 72 * VOXEL_ML)], [])
    site = restored(site, "third")
    send(site, [report_of(series, group("1", "Meningioma"), software_versions=None)])
    assert [each.label for each in product_results(site)] == ["tumour", "meningioma"]
    assert np.array_equal(drawn(site), box())

    with site.database.session() as session:
        (sent,) = session.exec(select(ProductObject).where(ProductObject.scan_id.is_not(None)))
    (site.scan_files.folder / sent.scan_id / f"result-{sent.id}.npz").unlink()
    (damage,) = check_scans(str(site.database.engine.url), site.scan_files.folder, None)[1]
    assert sent.id in damage.causes


def test_an_object_whose_images_never_come_expires(site):
    series = small(new_study())
    send(
        site,
        [seg_of(series, box())],
        small(new_study(StudyInstanceUID=series[0].StudyInstanceUID, PatientID="other")),
    )
    let_a_week_pass(site)
    assert (spooled(site), product_results(site)) == ([], [])
    assert coverage_of(site).unused_objects == {waiting.NO_IMAGES: 1}
    with site.database.session() as session:
        assert session.exec(select(ProductObject.study_hash)).all() == [None]


@on_sqlite
def test_a_correction_replaces_and_a_resend_changes_nothing(site):
    series = small(new_study())
    first, report = seg_of(series, box()), report_of(series, group("1", "Mass", (0.36, "ml")))
    send(site, series, [first, report])
    again = deepcopy(first)
    again.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    send(site, [again, report])
    send(site, [seg_of(series, box(side=4), sop_instance_uid=first.SOPInstanceUID)])
    send(site, [seg_of(series, box(side=0))])
    send(site, series, [first, report])
    assert [each[1:] for each in said(site)] == [(True, 0.36), (True, 0.16), (False, 0)]
    assert (drawn(site).any(), spooled(site)) == (False, [])


@on_sqlite
def test_of_two_objects_that_come_together_the_one_made_later_counts(site):
    series = small(new_study())
    old, new = seg_of(series, box()), seg_of(series, box(side=4))
    send(site, [new, old], series)
    assert said(site) == [("acme 2.1", True, 0.16)]


@on_sqlite
def test_an_object_for_each_lesion_or_region_adds_up_and_a_contradiction_keeps_the_lesion(site):
    series = small(new_study())
    send(site, series, [seg_of(series, box()), seg_of(series, box(), [VENTRICLE])])
    send(site, [seg_of(series, box(at=14)), seg_of(series, box(side=0), [OEDEMA])])
    send(site, [seg_of(series, box(at=14, side=4))])
    send(site, [report_of(series, group("Study", Finding="No finding"))])
    assert [each[2] for each in said(site)] == [0.36, 0.72, 0.52, 0.52]
    answer = product_results(site)[-1].answer
    assert (len(answer.lesions), answer.warnings) == (2, (answers.ADDED_UP, answers.DISAGREE))

    next_run = seg_of(series, box(at=14))
    next_run.ContentDate = f"{now() + timedelta(days=2):%Y%m%d}"
    send(site, [next_run])
    assert np.array_equal(drawn(site), box(at=14))


@on_sqlite
def test_a_report_for_each_lesion_adds_up_unless_it_names_its_predecessor(site):
    series = small(new_study())
    one, two = (report_of(series, group(f"Met {n}", None, (n, "ml"))) for n in (1, 2))
    send(site, series, [one, two])
    send(site, [report_of(series, group("Met A", None, (4, "ml")), previous_versions=[two])])
    send(site, [report_of(series, group("All lesions", None, (6, "ml")))])
    assert [each[2] for each in said(site)] == [3, 5, 6]


@on_sqlite
def test_each_version_is_counted_apart_and_no_identifier_is_taken_for_one(clinic, site):
    series = small(new_study())
    versions = ("2.1", ["3.0", "net 7"], f"for {PLANTED['PatientID']}")
    send(site, series, [seg_of(series, box(), software_versions=each) for each in versions])
    (listed,) = site.products.listed(OPERATOR)
    assert [(each.model[:6], each.studies) for each in listed.versions] == [
        ("acme 2", 1),
        ("acme 3", 1),
        ("acme #", 1),
    ]
    assert listed.versions[1].model == "acme 3.0/net 7"
    assert len(site.audit_log.search(OPERATOR, "new version")) == 3
    assert PLANTED["PatientID"].encode() not in clinic.written()


@on_sqlite
def test_what_is_not_understood_is_no_answer_with_its_cause_and_can_be_sent_again(site):
    series = small(new_study())
    seg = seg_of(series, box(), [("K7", codes.SCT.Tissue, codes.SCT.Tissue)])
    send(site, series, [seg])
    cut = dicom_bytes(seg_of(series, box()))[:-20]
    site.inbox.take_image(cut, Channel.C_STORE, NO_WAIT)
    run_due_jobs(site)
    (cause,) = site.products.problems_of_case(OPERATOR, only_case(site).row.id).values()
    assert ("named as a tumour" in cause, "cut short" in cause) == (True, True)
    assert (product_results(site), spooled(site)) == ([], [])
    site.products.register(OPERATOR, "acme", "Acme AI", lesion_names=["k7"])
    send(site, [seg])
    assert said(site) == [("acme 2.1", True, 0.36)]


@on_sqlite
def test_our_own_objects_and_another_makers_are_skipped(site):
    series = small(new_study())
    site.products.register(OPERATOR, "other", "Other", "Neuro")
    makers = ("CandidScan", "Acme AI Labs", "Other")
    send(site, series, [seg_of(series, box(), manufacturer=each) for each in makers])
    assert product_results(site) == []
    assert received_studies(site)[0].reasons == sorted([rules.OWN_RESULT, rules.NO_IMAGE])


@on_sqlite
def test_the_outline_follows_its_series_as_that_comes_late_and_grows(site):
    study = new_study()
    series, mask = small(study, 9), box(first=5, slices=9)
    send(site, small(study, 9, seed=1), [seg_of(series, mask)])
    assert product_results(site)[-1].answer.warnings == (outlines.OTHER_SERIES,)
    for part, count in ((series[2:8], 6), (series[:2] + series[8:], 9)):
        send(site, part)
        result = product_results(site)[-1]
        assert (result.answer.reference, result.answer.warnings, spooled(site)) == (1, (), [])
        assert np.array_equal(drawn(site, 1), mask[2:8] if count == 6 else mask)
    assert {each[1:] for each in said(site)} == {(True, 0.36)}


@on_sqlite
def test_a_store_token_answers_for_any_study_and_a_clinician_only_for_their_own(clinic, site):
    series = small(new_study())
    vendor = replace(clinic.colleague, scope=TokenScope.STORE)
    take(site, [seg_of(series, box(side=0), software_versions="0")], account=clinic.clinician)
    take(site, [seg_of(series, box())], account=vendor)
    take(site, series, account=replace(clinic.reviewer, scope=TokenScope.STORE))
    run_due_jobs(site)
    assert said(site) == [("acme 2.1", True, 0.36)]
    with pytest.raises(ForeignStudyError):
        take(site, [seg_of(series, box(side=0))], account=clinic.clinician)
