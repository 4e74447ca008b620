"""Against a real Dask scheduler and workers, each in a process of its own on loopback."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

from candidscan import APP_FOLDER
from tests.builders import sample_png
from tests.command_line import run
from tests.tables import read_csv, write_csv

PATIENCE_SECONDS = 120
CASES = 12


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and the workers' processes by name."""
    started, contact = {}, tmp_path / "scheduler.json"

    def start(name, program, *options):
        shared = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *shared, *options]
        started[name] = subprocess.Popen([*command, f"--scheduler-file={contact}"], cwd=APP_FOLDER)

    try:
        start("scheduler", "scheduler", "--port=0")
        for name in ("first", "second"):
            start(name, "worker", "--nthreads=1", "--no-nanny", f"--name={name}")
        wait_for(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        yield json.loads(contact.read_text())["address"], started
    finally:
        for process in started.values():
            process.kill()
            process.wait()


def test_killing_a_busy_worker_loses_no_case(cluster, tmp_path, monkeypatch):
    address, processes = cluster
    (folder := tmp_path / "data").mkdir()
    monkeypatch.chdir(folder)
    (folder / "a.png").write_bytes(sample_png())
    rows = [{"case_id": n, "image": "a.png", "label": "none"} for n in range(CASES)]
    write_csv(folder / "m.csv", rows)
    with Client(address, set_as_default=False) as client, ThreadPoolExecutor() as threads:
        client.wait_for_workers(2, PATIENCE_SECONDS)
        names = {key: each["name"] for key, each in client.scheduler_info()["workers"].items()}
        running = threads.submit(run, "predict", "m.csv", "--out", "far", "--scheduler", address)
        busy = wait_for(lambda: [key for key, tasks in client.processing().items() if tasks])
        processes[names[busy[0]]].kill()
        assert running.result(PATIENCE_SECONDS).exit_code == 0
        assert len(client.nthreads()) == 1
    write_csv(folder / "one.csv", rows[:1])
    run("predict", "one.csv", "--out", "near")
    (expected,) = read_csv(folder / "near/predictions.csv")
    assert read_csv(folder / "far/predictions.csv") == [
        expected | {"case_id": str(n)} for n in range(CASES)
    ]
    for place, options in (("near", ()), ("far", ("--scheduler", address))):
        assert (
            run("evaluate", "m.csv", "far/predictions.csv", "--out", place, *options).exit_code == 0
        )
    assert (folder / "far/report.json").read_text() == (folder / "near/report.json").read_text()
