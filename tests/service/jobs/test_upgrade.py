"""What waited in the queue and the spool of database revision 0006 is done after the upgrade."""

import json

import sqlalchemy as sa
from alembic import command

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.jobs.worker import take_over
from candidscan.service.storage.database import migration_config
from candidscan.service.storage.tables import now
from tests.builders import GUEST, noise, open_site, sample_png
from tests.destinations import storage_node
from tests.received import (
    PLANTED,
    new_study,
    received_studies,
    run_due_jobs,
    series_of,
    spooled,
    take,
)
from tests.scripted import ScriptedPipeline
from tests.service.released import WAITING, WAITING_STUDY_UID, released_site

ORDER = {
    "order": {"label": "from before"},
    "owner": vars(GUEST),
    "files": [["a.png", True]],
    "size_bytes": 1,
}
STATES = {
    "unqueued": {"state": "waiting", "is_queued": False},
    "queued": {"state": "waiting", "is_queued": True},
    "running": {"state": "running", "is_queued": True, "worker_id": "gone", "attempt": "first"},
}


def test_jobs_in_any_open_state_end_once(pipeline, tmp_path, database_url):
    (home := tmp_path / "home").mkdir()
    engine = sa.create_engine(database_url)
    zeros = dict.fromkeys(("turn", "crashes", "retries", "series", "slices_done", "slices"), 0)
    upload = {"kind": "upload", "line": "small", "owner_id": GUEST.id, "has_files": True}
    shared = zeros | upload | {"problem": "", "created_at": now(), "due_at": now()}
    with engine.begin() as connection:
        command.upgrade(migration_config(connection), "0006")
        table = sa.Table("job", sa.MetaData(), autoload_with=connection)
        for name, fields in STATES.items():
            connection.execute(table.insert().values(id=name, **shared, **fields))
            (folder := home / "spool" / name).mkdir(parents=True)
            (folder / "0").write_bytes(sample_png())
            (folder / "order").write_text(json.dumps(ORDER))
    engine.dispose()

    site = open_site(pipeline, home, database_url)
    site.jobs.queue_waiting()
    for worker_id in site.jobs.silent_workers():
        take_over(site, worker_id)
    run_due_jobs(site)
    cases = site.cases.search(GUEST, "from before", skip=0, count=9)
    assert (site.jobs.counts(), len(cases), spooled(site)) == ({("upload", "done"): 3}, 3, [])
    site.database.engine.dispose()


def test_what_a_released_site_left_waiting_is_encrypted_and_done(pipeline, tmp_path, database_url):
    released_site("0006", home := tmp_path / "home", database_url, WAITING)
    site = open_site(ScriptedPipeline(pipeline), home, database_url)
    left = b"".join(path.read_bytes() for path in spooled(site))
    assert (len(spooled(site)), PLANTED["PatientID"].encode() in left) == (9, False)

    study = new_study(AccessionNumber="WAITING", StudyInstanceUID=WAITING_STUDY_UID)
    take(site, series_of(study, noise(3, 24, 24), SeriesDescription="FLAIR"))
    with storage_node() as pacs:
        site.policies.change(OPERATOR, send_to=pacs.url)
        site.jobs.queue_waiting()
        run_due_jobs(site)
    earlier = [each.Modality for each in pacs.seen if each.AccessionNumber == "UNDELIVERED"]
    assert earlier == ["SEG", "SR", "DOC", "OT"]
    ends = [(each.outcome, each.delivered_at is not None) for each in received_studies(site)]
    assert ends == [("analysed", True)] * 2
    (found,) = site.finder.find(OPERATOR, accession="WAITING")
    assert len(site.cases.open(OPERATOR, found.case_id).series) == 2
    assert site.cases.count(GUEST, "from before") == 1
    assert {state for _, state in site.jobs.counts()} == {"done"}
    site.database.engine.dispose()
