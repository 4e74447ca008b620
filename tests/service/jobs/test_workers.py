"""Real workers on the real queues."""

import os
import subprocess
import sys
from contextlib import contextmanager

from candidscan.data.readers.files import InputFile
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.jobs import CRASHED
from candidscan.service.vocabulary import Role
from tests.builders import head_volume, noise, open_site, picture_bytes
from tests.received import (
    due_jobs,
    new_study,
    received_studies,
    series_of,
    spooled,
    take,
    wait_until,
)

# Python runs this at the start of each worker. A series of two slices is the poison, and a job
# with a file of its name in the data folder breaks off once.
POISONED = """
import os, sys
if "--child" in sys.argv:
    from candidscan.inference.pipeline import Pipeline
    analyze = Pipeline.analyze
    def fatal(self, scan, *arguments, **options):
        if len(scan.voxels) == 2:
            os.kill(os.getpid(), 9)
        return analyze(self, scan, *arguments, **options)
    Pipeline.analyze = fatal
    from candidscan.service.jobs.jobs import Jobs
    claim = Jobs.claim
    def once_failing(self, job_id, turn, *arguments):
        if os.path.exists(trap := os.environ["CANDIDSCAN_HOME"] + "/" + job_id):
            os.remove(trap)
            raise RuntimeError
        return claim(self, job_id, turn, *arguments)
    Jobs.claim = once_failing
else:
    from candidscan.service.jobs import supervision
    supervision.SLOWEST_RESTART_SECONDS = supervision.RESTART_SECONDS
"""
HANGING = """
import threading, time
from candidscan.service.jobs import worker
worker.LONGEST_RUN_SECONDS = 0
with worker.Watchdog(threading.Event()).watching():
    time.sleep(60)
"""


@contextmanager
def working(home, **environment):
    own = {"CANDIDSCAN_HOME": str(home), "CANDIDSCAN_DATABASE_URL": ""}
    command = [sys.executable, "-m", "candidscan", "worker"]
    with subprocess.Popen(command, env=os.environ | own | environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_study_that_crashes_its_worker_is_set_aside_and_the_next_is_analysed(pipeline, tmp_path):
    site = open_site(pipeline, home := tmp_path / "home")
    (tmp_path / "sitecustomize.py").write_text(POISONED)
    for slices in (2, 3):
        take(site, series_of(new_study(), head_volume(slices)))
    (home / due_jobs(site)[1].id).touch()
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    with working(home, PYTHONPATH=paths) as process:
        wait_until(lambda: all(study.outcome for study in received_studies(site)), 400)
    (job,) = site.jobs.troubled(OPERATOR)
    assert [study.outcome for study in received_studies(site)] == ["failed", "analysed"]
    assert (job.problem, len(spooled(site)), process.returncode) == (CRASHED, 2, 0)
    assert site.jobs.live_workers() == []


def test_the_oldest_waiting_upload_goes_first_whoever_sent_it(pipeline, tmp_path, database_url):
    site = open_site(pipeline, home := tmp_path / "home", database_url)
    # Nine series make an upload large, and a worker runs one of those at a time.
    blank = picture_bytes(0 * noise(24, 24))
    files = [InputFile.from_bytes(f"{n}.png", blank) for n in range(9)]
    owners = [User(name, Role.GUEST) for name in "abacdbec"]
    sent = [(each, site.inbox.take_upload(each, Order(), files).id) for each in owners]
    with working(home, CANDIDSCAN_DATABASE_URL=database_url):
        wait_until(lambda: site.jobs.counts() == {("upload", "done"): len(sent)}, 400)
    assert sorted(sent, key=lambda each: site.jobs.get(*each).finished_at) == sent
    site.database.engine.dispose()


def test_a_worker_that_hangs_is_ended():
    ended = subprocess.run([sys.executable, "-c", HANGING], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.strip()) == (1, "job hangs")
