import pytest

from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.supplied import Supplied
from candidscan.service.errors import SiteError
from candidscan.service.intake.receiving import Intake
from candidscan.service.vocabulary import Consent
from tests.builders import open_site, redo


def latest(clinic, stored):
    return clinic.site.cases.get(clinic.clinician, stored.case_id)


def while_analysing(clinic, monkeypatch, deed):
    analyze = clinic.model.analyze

    def interrupted(*arguments):
        monkeypatch.setattr(clinic.model, "analyze", analyze)
        deed()
        return analyze(*arguments)

    monkeypatch.setattr(clinic.model, "analyze", interrupted)


def test_a_change_from_an_older_tab_goes_onto_the_latest_answer(clinic):
    old = clinic.upload()
    redo(clinic.site, old, sequence=Sequence.FLAIR)
    again = redo(clinic.site, old, after_treatment=True)
    assert again.analysis.supplied == Supplied(sequence=Sequence.FLAIR, after_treatment=True)
    assert latest(clinic, old).series[0].id == again.id


def test_a_change_made_by_another_process_during_an_analysis_is_kept(clinic, monkeypatch):
    stored, other = clinic.upload(), open_site(clinic.model, clinic.home, clinic.url)
    while_analysing(clinic, monkeypatch, lambda: redo(other, stored, child=True))
    again = redo(clinic.site, stored, sequence=Sequence.T2)
    assert again.analysis.supplied == Supplied(sequence=Sequence.T2, child=True)
    assert clinic.site.analyses.owned(clinic.clinician, skip=0, count=0)[1] == 2
    other.database.engine.dispose()


def test_a_tick_taken_back_during_its_analysis_stays_taken_back(clinic, monkeypatch):
    stored, analyses = clinic.upload(), clinic.site.analyses
    while_analysing(clinic, monkeypatch, lambda: analyses.correct([stored], child=False))
    assert redo(clinic.site, stored, child=True).id == stored.id
    assert not latest(clinic, stored).is_ticked("child")


def test_a_tick_holds_for_every_series_though_the_tab_closes_halfway(clinic):
    intake = Intake(clinic.site.analyses, clinic.clinician)
    first, second = (intake.add(clinic.scan()) for _ in range(2))
    clinic.site.analyses.correct([first, second], after_treatment=True)
    clinic.site.analyses.catch_up(first)
    case = latest(clinic, first)
    assert (case.is_ticked("after_treatment"), case.behind[0].id) == (True, second.id)
    assert clinic.site.analyses.catch_up(second).analysis.supplied.after_treatment


def test_a_change_that_cannot_be_analysed_is_dropped(clinic):
    stored = clinic.upload()
    (clinic.home / "scans" / stored.scan_id / "voxels.npy").unlink()
    with pytest.raises(SiteError, match="missing or damaged"):
        redo(clinic.site, stored, child=True)
    case = latest(clinic, stored)
    assert (case.behind, case.is_ticked("child")) == ([], False)


def test_a_case_deleted_during_an_analysis_stays_deleted(clinic, monkeypatch):
    stored, site = clinic.upload(Label.GLIOMA), clinic.site
    while_analysing(
        clinic, monkeypatch, lambda: site.cases.delete(clinic.clinician, stored.case_id)
    )
    with pytest.raises(SiteError, match="deleted"):
        redo(site, stored, child=True)
    assert list((clinic.home / "scans").iterdir()) == []


def test_a_report_stays_with_its_series_when_that_is_analysed_again(clinic):
    report = clinic.report(stored := clinic.upload())
    again = clinic.redo(stored, Label.NONE, child=True)
    found = clinic.report_on(again)
    assert (found.id, found.analysis_id) == (report.id, stored.id)
    assert found.result_id == clinic.result(stored).id != clinic.result(again).id


def test_each_choice_of_the_upload_form_is_kept_apart_and_for_its_own_user(clinic):
    preferences = clinic.site.preferences
    preferences.change(clinic.clinician, consent=Consent.BRIEF)
    preferences.change(clinic.clinician, read_first=True)
    chosen = [preferences.of(who) for who in (clinic.clinician, clinic.admin)]
    assert [(each.consent, each.read_first) for each in chosen] == [
        ("brief", True),
        ("private", False),
    ]
