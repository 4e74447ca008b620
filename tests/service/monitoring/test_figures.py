import math
from datetime import timedelta

import pytest

from candidscan.service.monitoring.metrics import site_metrics
from candidscan.service.storage.queue_tables import Job, ReceivedStudy, Worker
from candidscan.service.storage.tables import now
from tests.builders import open_site
from tests.command_line import json_lines, run


@pytest.fixture
def site(pipeline, tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CANDIDSCAN_DATABASE_URL", database_url)
    return open_site(pipeline, tmp_path / "home", database_url)


def ago(hours):
    return now() - timedelta(hours=hours)


def add(site, *rows):
    with site.database.writing() as session:
        session.add_all(rows)


def job(state, **fields):
    return Job(kind="study", queue="studies", owner_id="pacs", state=state, **fields)


def study(outcome, hours_ago, seconds):
    last = ago(hours_ago)
    times = {"last_image_at": last, "finished_at": outcome and last + timedelta(seconds=seconds)}
    return ReceivedStudy(study_hash=None, channel="C-STORE", outcome=outcome, **times)


def figures(site):
    samples = (sample for family in site_metrics(site) for sample in family.samples)
    return {
        " ".join([each.name.removeprefix("candidscan_"), *each.labels.values()]): each.value
        for each in samples
    }


def test_the_figures_are_those_of_the_database(site):
    empty = figures(site)
    assert (empty["jobs study set aside"], empty["oldest_due_job_seconds"]) == (0, 0)
    assert math.isnan(empty["turnaround_seconds 0.5"])
    add(
        site,
        Worker(id="alive"),
        Worker(id="dead", seen_at=ago(1)),
        job("waiting", created_at=ago(3), due_at=ago(2)),
        job("waiting", due_at=ago(-1)),
        job("running", created_at=ago(9), has_files=False),
        job("set aside", created_at=ago(5), finished_at=ago(4)),
        job("done", created_at=ago(8), due_at=ago(8)),
        *(study("analysed", 2, seconds) for seconds in (10, 20, 120)),
        study("analysed", 30, 999),
        study("skipped", 2, 1),
        study(None, 1, 0),
    )
    found = figures(site)
    counts = {"workers": 1, "due_jobs": 1, "spooled_jobs": 3, "jobs study waiting": 2}
    counts |= {"studies C-STORE analysed": 4, "studies C-STORE pending": 1}
    assert {name: found[name] for name in counts} == counts
    assert (found["turnaround_seconds 0.5"], round(found["turnaround_seconds 0.9"])) == (20, 100)
    since_image = now().timestamp() - found["last_image_timestamp_seconds"]
    ages = (since_image, found["oldest_due_job_seconds"], found["oldest_spooled_job_seconds"])
    assert [round(seconds / 3600) for seconds in ages] == [1, 2, 5]


def test_doctor_fails_for_jobs_that_no_worker_takes_or_that_were_set_aside(site):
    def failed():
        lines = json_lines(run("doctor", "--json"))
        return {line["check"]: line["detail"] for line in lines if not line["ok"]}

    add(site, job("waiting"))
    assert list(failed()) == ["workers"]
    add(site, Worker(id="alive", seen_at=ago(-1)), job("set aside", finished_at=now()))
    assert {name: words[:11] for name, words in failed().items()} == {"jobs": "1 set aside"}
