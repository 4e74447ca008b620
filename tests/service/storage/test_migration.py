import json
import subprocess
import sys

import numpy as np
import pytest
from alembic import command
from sqlalchemy import create_engine, text

from candidscan.data.vocabulary import Export, Label
from candidscan.inference.exports.kinds import export
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import Claim
from candidscan.review.reports.queue import Filters
from candidscan.review.statistics.arrivals import Population
from candidscan.review.statistics.drift import Stream
from candidscan.review.statistics.period import Period
from candidscan.service.accounts.accounts import as_user
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.storage.database import Database, migration_config
from candidscan.service.storage.restore import restore
from candidscan.service.vocabulary import Factor, ReportKind, ReportStatus
from tests.builders import GUEST, PASSWORD, add_sample, open_site, redo, with_result
from tests.scripted import ScriptedPipeline
from tests.service.released import BACKUP, released_home, released_site

FIRST_GATE = "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d"
RELEASED_GATE = "75c6a2321b2c0e87d5ea7e787e2f563d48b13e7f1eb3fffe63346bee432adbca"


def test_migrations_give_the_schema_that_the_code_expects(site, tmp_path):
    with site.database.engine.begin() as connection, (tmp_path / "out").open("w") as out:
        config = migration_config(connection)
        config.stdout = out
        command.check(config)
    assert "No new upgrade operations" in (tmp_path / "out").read_text()


def test_processes_that_start_at_once_migrate_once(database_url, tmp_path):
    (tmp_path / "home").mkdir()
    code = f"from candidscan.service.storage.database import Database; Database({database_url!r})"
    starts = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [start.wait() for start in starts] == [0, 0]


def test_a_released_data_folder_opens_whole_and_stays_private(pipeline, tmp_path):
    site = open_site(pipeline, released_home(tmp_path))
    site.results.complete()
    admin = site.logins.prove("admin", PASSWORD)
    (case,) = site.cases.search(GUEST, "follow-up", skip=0, count=9)
    (stored,) = case.series
    assert (case.row.code, case.row.consent, stored.analysis.supplied.child) == (
        "84P6-TXT5",
        "private",
        True,
    )
    assert site.analyses.result_of(stored).scan.voxels.shape == (1, 96, 96)
    assert site.analyses.cards_of(stored.analysis)[0].short_name == "tumour bdf006d8"
    listed = site.queue.with_comments(admin, Filters())
    assert listed[["status", "comment", "unread"]].to_numpy().tolist() == [
        ["confirmed", "left frontal", False],
        ["open", "", True],
    ]
    site.triage.decide(admin, Seen(2, 0), ReportStatus.DISMISSED, Label.NONE)
    assert site.patterns.ranked(admin).set_index("value").confirmed["picture"] == 1
    assert Field.of(site.database).overall() is None
    again = with_result(site, redo(site, stored, child=False))
    assert site.reports.file_on_series(GUEST, again, Claim(kind=ReportKind.OTHER)).id == 4


def upgraded(pipeline, home, url):
    """With another gate and tumour model, so that no released bundle is installed."""
    (model := ScriptedPipeline(pipeline)).replace_models("aa")
    site = open_site(model, home, url)
    site.results.complete()
    return site


def gates(site, table):
    return site.database.frame(text(f"SELECT gate FROM {table}")).gate.value_counts().to_dict()


def test_revision_0001_gets_the_gate_of_each_answer(pipeline, tmp_path, database_url):
    released_site("0001", tmp_path / "home", database_url)
    site = upgraded(pipeline, tmp_path / "home", database_url)
    assert gates(site, "study_profile") == {FIRST_GATE: 3}
    assert site.queue.listed(OPERATOR, Filters()).id.tolist() == [1, 2]
    site.database.engine.dispose()


@pytest.mark.parametrize("restored", [False, True])
def test_revision_0002_and_its_backup_open_whole(pipeline, tmp_path, database_url, restored):
    (home := tmp_path / "home").mkdir()
    if restored:
        restore(BACKUP, database := Database(database_url), home, None)
        database.engine.dispose()
    else:
        released_site("0002", home, database_url)
    site = upgraded(pipeline, home, database_url)
    found = [gates(site, table) for table in ("study_profile", "embedding", "cluster")]
    assert found == [{RELEASED_GATE: count} for count in (25, 25, 2)]
    reports = site.queue.with_comments(OPERATOR, Filters())
    assert reports[["status", "comment", "reply"]].to_numpy().tolist() == [
        ["confirmed", "left frontal", "Agreed."],
        ["open", "", ""],
        ["disputed", "", "You are right."],
    ]
    field = Field.of(site.database).by(Factor.MODEL)["tumour 9bf10a24"]
    assert (field.studies, field.reported, field.audited, field.owed) == (23, 3, 12, 8)
    assert field.figures.error.value == pytest.approx(2.5 / 23)
    looks = site.patterns.ranked(OPERATOR).set_index("value").loc[["look 1", "look 2"]]
    assert (list(looks.uploads), list(looks.caveat)) == ([12, 12], ["Often missed.", ""])
    assert len(site.clusters.similar(OPERATOR, reports.analysis_id[0], 5)) == 5
    add_sample(site)
    assert Stream.read(site.database, Period(), Population.UPLOADS).model_replaced
    site.database.engine.dispose()


def test_a_scan_that_another_gate_put_in_a_cluster_leaves_it(pipeline, tmp_path, database_url):
    released_site("0002", tmp_path / "home", database_url)
    with (engine := create_engine(database_url)).begin() as connection:
        own, answer = connection.execute(
            text("SELECT id, CAST(answer AS TEXT) FROM analysis")
        ).first()
        change = {"own": own, "answer": answer.replace(RELEASED_GATE, "b" * 64)}
        connection.execute(text("UPDATE analysis SET answer = :answer WHERE id = :own"), change)
    engine.dispose()
    site = upgraded(pipeline, tmp_path / "home", database_url)
    assert gates(site, "embedding") == {RELEASED_GATE: 24, "b" * 64: 1}
    assert gates(site, "cluster") == {RELEASED_GATE: 2}
    strays = site.database.frame(
        text("SELECT analysis_id FROM study_profile WHERE cluster = 'unknown'")
    )
    assert list(strays.analysis_id) == [own]
    site.database.engine.dispose()


def test_an_old_case_opens_exports_and_is_reported_without_its_bundles(pipeline, tmp_path):
    released_site("0002", tmp_path, url := f"sqlite:///{tmp_path}/candidscan.db")
    site = upgraded(pipeline, tmp_path, url)
    owner = next(as_user(a) for a in site.accounts.listed(OPERATOR) if a.name == "clinician")
    (case,) = site.cases.search(owner, "marked", skip=0, count=9)
    (stored,) = case.series
    result, cards = site.analyses.result_of(stored), site.analyses.cards_of(stored.analysis)
    names = ["tumour 9bf10a24", "gate 75c6a232"]
    assert (
        [card.short_name for card in cards] == site.analyses.retired(result.analysis)[::-1] == names
    )
    files = {kind: export(kind, result, cards, "a case") for kind in Export if kind != Export.DICOM}
    assert all(file.content for (file,) in files.values())
    answer = json.loads(files[Export.JSON][0].content)
    assert (answer["label"], answer["models"][0]["weights_sha256"]) == ("glioma", RELEASED_GATE)
    assert np.count_nonzero(result.mask) == 64

    report = site.reports.file_on_series(owner, stored, Claim(kind=ReportKind.WRONG_TYPE))
    again = redo(site, stored)
    assert (site.analyses.retired(again.analysis), again.analysis.supplied.child) == ([], True)
    assert site.queue.listed(OPERATOR, Filters()).set_index("id").model[report.id] == names[0]


def test_a_newer_database_is_left_alone(site, database_url):
    with site.database.writing() as session:
        session.connection().exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SiteError, match="newer CandidScan"):
        Database(database_url)
