import json
import subprocess
import sys
from itertools import takewhile

import pytest

from tests.received import wait_until
from tests.server import serve

# A process of its own, since logging is set for the whole of one.
NOISY = """
import logging, sys, threading, warnings
from candidscan.service.monitoring.logs import start_logging

NAME = "".join(["Doe", "^Jane"])
start_logging(sys.argv[1])
logging.getLogger("candidscan.jobs").info("job", extra={"state": "done"})
logging.getLogger("candidscan.requests").info("request")
for library in ("uvicorn.error", "dbos", "pynetdicom.acse", "urllib3.connectionpool"):
    logger = logging.getLogger(library)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    logger.warning("Retrying %s", NAME, extra={"url": NAME})
    logger.error(f"Cannot read {NAME}")
    logger.error(ValueError(NAME))
logging.getLogger("candidscan.jobs").warning("%d", NAME)
warnings.warn(NAME)

def fail():
    try:
        {}[NAME]
    except KeyError as error:
        raise ExceptionGroup(NAME, [error])

class Failing:
    def __del__(self):
        fail()

Failing()
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""
UNLISTED = """
import logging
from candidscan.service.monitoring.logs import start_logging

NAME = "".join(["Doe", "^Jane"])
start_logging("json")
logger = logging.Logger("unlisted")
logger.addHandler(logging.StreamHandler())
logger.error("Cannot read %s", NAME, exc_info=ValueError(NAME))
"""
FLOOD = """
import logging, sys
from candidscan.service.monitoring.logs import start_logging

start_logging("json")
log = logging.getLogger("candidscan.jobs")
for _ in range(7000):
    log.info("job")
print("went on", flush=True)
while sys.stdin.readline():
    log.warning("last")
"""


def noisy(log_format):
    ran = subprocess.run([sys.executable, "-c", NOISY, log_format], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (1, "")
    return ran.stderr


def logged(server, message):
    lines = (line for line in server.log.read_text().splitlines() if line.startswith("{"))
    return [line for line in map(json.loads, lines) if line["message"] == message]


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_no_library_warning_or_exception_gets_a_name_into_the_log(log_format):
    log = noisy(log_format)
    assert "Doe" not in log
    assert (log.count("Retrying %s"), log.count("withheld")) == (4, 8)
    assert (log.count("uncaught exception"), log.count("KeyError")) == (3, 3)
    assert "UserWarning" in log


def test_a_logger_outside_the_tree_gets_no_name_into_its_own_handler():
    ran = subprocess.run([sys.executable, "-c", UNLISTED], capture_output=True, text=True)
    assert ran.stderr.startswith("Cannot read %s\nTraceback")
    assert "Doe" not in ran.stderr


def test_the_log_is_json_off_a_terminal():
    job, request, *others = map(json.loads, noisy("auto").splitlines())
    assert job.keys() == {"time", "level", "logger", "message", "process", "state"}
    assert (job["message"], job["state"], request["message"]) == ("job", "done", "request")
    assert "in fail" in others[-1]["exception"]


def test_text_leaves_requests_out():
    job, after, *_ = noisy("text").splitlines()
    assert (job.endswith(" INFO job state=done"), "Retrying" in after) == (True, True)


def test_a_log_that_nobody_reads_holds_nothing_up():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", FLOOD], text=True, **pipes) as process:
        try:
            process.stdin.close()
            assert (process.wait(120), process.stdout.read()) == (0, "went on\n")
        finally:
            process.kill()


def test_the_log_says_how_many_lines_it_dropped():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", FLOOD], text=True, **pipes) as process:
        process.stdout.readline()
        early = [process.stderr.readline() for _ in range(5000)]
        print(file=process.stdin, flush=True)
        lines = map(json.loads, process.stderr)
        later = list(takewhile(lambda line: line["message"] == "job", lines))
        print(file=process.stdin, flush=True)
        assert len(early) + len(later) + next(lines)["lines_dropped"] == 7000


def test_each_request_has_a_line_with_its_route_and_not_its_path(tmp_path):
    asked = {
        "/setup?token=SECRET": "/setup",
        "/evidence/SECRET": "/evidence/{name}",
        "/api/v1/analyses/SECRET": "/api/*",
        "/api/v1/openapi.json": "/api/v1/*",
        "/SECRET": "/*",
    }
    with serve(tmp_path, workers=0) as server:
        answers = [server.ask(path, X_Request_ID="SECRET") for path in asked]
        last = server.ask("/login").getheader("X-Request-ID")
        wait_until(lambda: last in server.log.read_text())
        lines = {line["request"]: line for line in logged(server, "request")}
    own = [lines[answer.getheader("X-Request-ID")] for answer in answers]
    assert [line["route"] for line in own] == list(asked.values())
    assert [line["status"] for line in own] == [answer.status for answer in answers]
    assert [line for line in lines.values() if line["route"] == "/healthz"] == []
    assert "SECRET" not in server.log.read_text()
    assert f"\n  {server.setup_link}\n" in server.log.read_text()
