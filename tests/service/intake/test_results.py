"""The stored answer about a study."""

from dataclasses import replace

import numpy as np
import pytest

from candidscan.data.vocabulary import Label
from candidscan.inference.fusion.answer import Region, StudyAnswer
from candidscan.inference.fusion.fuse import fuse
from candidscan.pages.widgets.viewer import study_panel
from candidscan.service.errors import SiteError
from candidscan.service.intake.fused import ShadowAnswer, pack_outlines
from candidscan.service.intake.receiving import Intake
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.integrity import check_scans
from candidscan.service.storage.restore import restore
from candidscan.service.storage.scans import DamagedScanError
from candidscan.service.storage.tables import Cause
from tests.builders import open_site, redo
from tests.scripted import SQUARE, Clinic
from tests.studies import LEFT_FRONTAL, answered, ball, head_scan, motion


@pytest.fixture(scope="module")
def two_series(pipeline):
    """A core on contrast T1, and the abnormality around it on a FLAIR whose head has moved."""
    moved = motion([0, 0, 6], [4, -3, 0])
    t1c, flair = head_scan(), head_scan(moved, inverted=True)
    return [
        answered(pipeline, t1c, "T1c", ball(t1c, LEFT_FRONTAL, 10)),
        answered(pipeline, flair, "FLAIR", ball(flair, LEFT_FRONTAL, 18, moved)),
    ]


def store_study(clinic, series, monkeypatch):
    answers = iter(series)
    monkeypatch.setattr(clinic.model, "analyze", lambda *_, **__: next(answers))
    intake = Intake(clinic.site.analyses, clinic.clinician)
    stored = [intake.add(each.scan) for each in series]
    return clinic.site.results.update(stored[0].case_id, first=Cause.FIRST)


def first_result(clinic, label=Label.NONE):
    stored = clinic.upload(label)
    return stored, clinic.site.results.served(stored.case_id)


def test_a_study_is_read_back_as_it_was_fused_from_an_encrypted_backup(
    pipeline, tmp_path, migrated_url, two_series, monkeypatch
):
    key = Key.create(tmp_path / "key")
    clinic = Clinic(pipeline, tmp_path / "home", migrated_url, key)
    result, expected = store_study(clinic, two_series, monkeypatch), fuse(two_series)
    assert {path.suffix for path in clinic.home.glob("scans/*/result-*")} == {".age"}
    assert back_up(clinic.site.database, clinic.home, tmp_path / "backup", key).lacking == []
    clinic.site.database.engine.dispose()
    (home := tmp_path / "new").mkdir()
    restore(tmp_path / "backup", Database(f"sqlite:///{home}/candidscan.db"), home, key)

    monkeypatch.setattr("candidscan.inference.registration.rigid.search", None)
    results = open_site(pipeline, home, key=key).results
    (kept,) = results.of_case(result.case_id)
    study = results.load(kept)
    assert (kept.version, kept.cause, kept.status) == (1, "first analysis", "served")
    assert (kept.finding, kept.headline) == (True, expected.answer.headline)
    assert study.answer == expected.answer
    assert study.answer.lesions[0].seen_on == ("T1c", "FLAIR")
    for index in range(2):
        assert set(np.unique(study.labels_on(index))) == {0, 1, 2}
        assert np.array_equal(study.labels_on(index), expected.labels_on(index))


def test_a_correction_and_a_new_model_each_add_a_version_and_the_earlier_stay(clinic):
    site, (stored, first) = clinic.site, first_result(clinic, Label.GLIOMA)
    assert site.results.update(stored.case_id).id == first.id
    clinic.model.answer["label"] = Label.NONE
    for changes in ({"child": True}, {}):
        redo(site, stored, **changes)
        site.results.update(stored.case_id)
        clinic.model.replace_models("aa")
    results = site.results.of_case(stored.case_id)
    assert [(each.version, each.cause, each.status, each.label) for each in results] == [
        (1, "first analysis", "superseded", "glioma"),
        (2, "correction", "superseded", "none"),
        (3, "new model", "served", "none"),
    ]
    assert [each.model == "tumour aa74756d" for each in results] == [False, False, True]
    assert [used["name"] for used in results[2].models] == ["gate", "tumour"]
    assert np.count_nonzero(site.results.load(results[0]).labels_on(0)) == 64


def test_a_shadow_result_is_kept_beside_the_served_one_and_never_takes_its_place(clinic):
    site, (stored, served) = clinic.site, first_result(clinic)
    numbers = np.roll(SQUARE, 3, axis=1).astype(np.uint8)
    answer = StudyAnswer(headline="Marked", finding=True, label=Label.TUMOUR, reference=0)
    other = ShadowAnswer("vendor 2.1", answer, pack_outlines({Region.CORE: {0: numbers}}))
    with site.database.writing(stored.case_id) as session:
        shadow = site.results.add_shadow(session, served, other)
    assert np.array_equal(site.results.outline_on(shadow, stored), numbers)
    assert not site.results.outline_on(served, stored).any()
    assert site.results.update(stored.case_id).id == served.id
    assert [each.id for each in site.results.of_case(stored.case_id)] == [served.id]
    every = site.results.of_case(stored.case_id, with_shadows=True)
    assert [(each.id, each.version) for each in every] == [(served.id, 1), (shadow.id, 1)]


def test_a_lost_outline_of_a_result_is_named(clinic):
    _, result = first_result(clinic, Label.GLIOMA)
    (file,) = clinic.home.glob("scans/*/result-*")
    file.unlink()
    _, (damage,) = check_scans(clinic.url, clinic.home / "scans", None)
    assert f"{file.name} is missing" in str(damage)
    with pytest.raises(DamagedScanError):
        clinic.site.results.load(result)


def test_results_go_with_their_case_and_none_is_added_afterwards(clinic):
    site, (stored, _) = clinic.site, first_result(clinic, Label.GLIOMA)
    fused = site.results.fuse([stored])
    assert site.cases.delete(clinic.clinician, stored.case_id)
    with pytest.raises(SiteError, match="deleted"), site.database.writing() as session:
        site.results.add(session, stored.case_id, fused, Cause.CORRECTION)
    assert site.results.of_case(stored.case_id) == []
    assert list((clinic.home / "scans").iterdir()) == []


def test_a_damaged_scan_gives_its_stored_finding_and_a_whole_result_once_restored(clinic, tmp_path):
    results, clinic.model.answer["label"] = clinic.site.results, Label.GLIOMA
    stored = Intake(clinic.site.analyses, clinic.clinician).add(clinic.scan())
    (clinic.home / "scans" / stored.scan_id).rename(tmp_path / "away")
    assert results.lacking() == [stored.case_id]
    results.complete()
    assert results.lacking() == []
    (tmp_path / "away").rename(clinic.home / "scans" / stored.scan_id)
    results.complete()
    partial, whole = results.of_case(stored.case_id)
    assert (partial.cause, partial.label, partial.answer.lesions) == ("upgrade", "glioma", ())
    assert "missing or damaged" in partial.answer.warnings[0]
    assert (whole.cause, whole.label, len(whole.answer.lesions)) == ("restored scan", "glioma", 1)


def test_an_old_case_gets_a_version_for_each_correction_and_not_for_each_series(clinic):
    site, intake = clinic.site, Intake(clinic.site.analyses, clinic.clinician)
    one, other = (intake.add(clinic.scan()) for _ in range(2))
    ticked = [redo(site, stored, child=True) for stored in (one, other)]
    last = redo(site, other, sequence="T2")
    site.results.complete()
    expected = [(one, other), ticked, (ticked[0], last)]
    results = site.results.of_case(one.case_id)
    assert [each.analysis_ids for each in results] == [[a.id, b.id] for a, b in expected]
    assert [each.status for each in results] == ["superseded", "superseded", "served"]


def test_a_stored_doubtful_mark_is_boxed_at_the_same_place_on_another_series(
    clinic, two_series, monkeypatch
):
    t1c, flair = two_series
    weak = {
        "lesions": (),
        "finding": False,
        "label": Label.NONE,
        "doubtful": flair.analysis.lesions,
    }
    clear = answered(clinic.model.real, t1c.scan, "T1c", np.zeros_like(t1c.mask))
    doubted = replace(flair, analysis=flair.analysis.model_copy(update=weak))
    study = clinic.site.results.load(store_study(clinic, [clear, doubted], monkeypatch))
    panel = study_panel(study, 0, (0, 100))
    (box,) = panel["doubtful"]
    assert box["centre"] == pytest.approx(np.argwhere(t1c.mask).mean(axis=0), abs=1.5)
    assert (panel["lesions"], panel["opening"]) == ([], box["centre"])
