"""What waited in the queue and the spool of database revision 0006 is done after the upgrade."""

import json

import sqlalchemy as sa
from alembic import command

from candidscan.service.jobs.spool import Spool
from candidscan.service.jobs.worker import take_over
from candidscan.service.storage.database import migration_config
from candidscan.service.storage.tables import now
from tests.builders import GUEST, open_site, sample_png
from tests.received import run_due_jobs, spooled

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
    engine, spool = sa.create_engine(database_url), Spool(home / "spool", None)
    zeros = dict.fromkeys(("turn", "crashes", "retries", "series", "slices_done", "slices"), 0)
    upload = {"kind": "upload", "line": "small", "owner_id": GUEST.id, "has_files": True}
    shared = zeros | upload | {"problem": "", "created_at": now(), "due_at": now()}
    with engine.begin() as connection:
        command.upgrade(migration_config(connection), "0006")
        table = sa.Table("job", sa.MetaData(), autoload_with=connection)
        for name, fields in STATES.items():
            connection.execute(table.insert().values(id=name, **shared, **fields))
            spool.write(name, "0", sample_png())
            spool.write(name, "order", json.dumps(ORDER).encode())
    engine.dispose()

    site = open_site(pipeline, home, database_url)
    site.jobs.queue_waiting()
    for worker_id in site.jobs.silent_workers():
        take_over(site, worker_id)
    run_due_jobs(site)
    cases = site.cases.search(GUEST, "from before", skip=0, count=9)
    assert (site.jobs.counts(), len(cases), spooled(site)) == ({("upload", "done"): 3}, 3, [])
    site.database.engine.dispose()
