"""What released sites hold of reports, reads and diagnoses belongs to studies after an upgrade."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import MetaData, create_engine, select

from candidscan.review.diagnoses.concordance import read_diagnosed
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.governance.governance_report import make_governance_report
from candidscan.review.reports.queue import Filters
from candidscan.review.statistics.period import Period
from candidscan.review.statistics.studies import read_studies
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.storage.reviews import ABOUT_A_STUDY
from tests.service.released import SITES, said_by
from tests.service.storage.test_released_sites import LAST, opened, unpack

__all__ = ["opened"]


def add_to_released(url, commit):
    """Reports the study's other series too. Returns the reports, reads and profiles, as stored."""
    engine, tables = create_engine(url), MetaData()
    with engine.begin() as connection:
        tables.reflect(connection)
        report, series = tables.tables["report"], set(said_by(commit)["study"]["analysis_ids"])
        own = select(report).where(report.c.analysis_id.in_(series))
        first = connection.execute(own).mappings().one()
        (other,) = series - {first["analysis_id"]}
        connection.execute(report.insert(), {**first, "id": 90, "analysis_id": other})
        if commit == LAST:
            logged = {"at": datetime(2026, 3, 1, tzinfo=UTC), "actor_id": "a", "actor": "a"}
            change = {"action": "changed a setting", "subject": "limit_failed: None to 0.05"}
            connection.execute(tables.tables["event"].insert(), logged | change)
        kept = {"report", "read", "profile"} & set(tables.tables)
        stored = {n: connection.execute(select(tables.tables[n])).mappings().all() for n in kept}
    engine.dispose()
    return stored


@pytest.mark.parametrize("commit", SITES)
def test_every_review_is_tied_to_the_result_that_was_seen(opened, tmp_path, database_url, commit):
    unpack(commit, tmp_path, database_url)
    before, cases, site = add_to_released(database_url, commit), said_by(commit), opened()
    assert site.queue.count(OPERATOR, Filters()) == len(before["report"])
    assert make_governance_report(OPERATOR, site.database, Period()).is_upgrading
    site.results.complete()

    reports, reads, confirmations, _ = (site.database.frame(select(t)) for t in ABOUT_A_STUDY)
    for name, rows in {"report": reports, "read": reads}.items():
        for old in before.get(name, ()):
            new = rows.set_index("id").loc[old["id"]]
            same = {"analysis_id", "kind", "comment", "status", "purpose", "label"} & set(old)
            assert [new[each] for each in same] == [old[each] for each in same]
    agreed = [each["analysis_id"] for each in before.get("profile", ()) if each["agreed"]]
    assert list(confirmations.analysis_id) == agreed
    for row in (row for rows in (reports, reads, confirmations) for row in rows.itertuples()):
        (result,) = (each for each in site.results.of_case(row.case_id) if each.id == row.result_id)
        assert row.analysis_id in result.analysis_ids
    on_study = site.reports.on_case(cases["study"]["case_id"])
    assert {each.analysis_id for each in on_study} == set(cases["study"]["analysis_ids"])

    studies = read_studies(site.database).set_index("case_id")
    assert studies.reported[[cases["study"]["case_id"]]].tolist() == [True]
    corrected = studies.loc[cases["corrected"]["case_id"]]
    assert (corrected.answer, corrected.confirmed) == ("none", True)
    if commit != "8dd92ba":
        field = Field.of(site.database).overall()
        assert (field.reported, field.audited, corrected.auditable) == (2, 1, True)
    if commit == LAST:
        assert read_diagnosed(site.database).received.tolist() == [True]
        governance = make_governance_report(OPERATOR, site.database, Period())
        assert governance.changes[0].words.endswith("from no limit to at most 5%.")
        assert not governance.is_upgrading
