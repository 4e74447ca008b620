"""Real workers on the real engine."""

import os
import subprocess
import sys
from contextlib import contextmanager

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.jobs.jobs import CRASHED
from tests.builders import head_volume, open_site
from tests.received import new_study, received_studies, series_of, spooled, take, wait_until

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
"""
HANGING = """
import threading, time
from candidscan.service.jobs import watchdog
watchdog.LONGEST_RUN_SECONDS = 0
with watchdog.Watchdog(threading.Event()).watching():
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
    (home / site.jobs.due()[1].id).touch()
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    with working(home, PYTHONPATH=paths) as process:
        wait_until(lambda: all(study.outcome for study in received_studies(site)), 400)
    (job,) = site.jobs.troubled(OPERATOR)
    assert [study.outcome for study in received_studies(site)] == ["failed", "analysed"]
    assert (job.problem, len(spooled(site)), process.returncode) == (CRASHED, 2, 0)
    assert site.jobs.live_workers() == []


def test_a_worker_that_hangs_is_ended():
    ended = subprocess.run([sys.executable, "-c", HANGING], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.strip()) == (1, "job hangs")
