"""The real app in a process of its own, on a free loopback port."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import psutil

from candidscan.experiments.benchmark.orthanc import free_port

START_SECONDS = 120
# Imports are most of a start, so servers are forked from one process that has done them.
FORKS = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
IMPORTED = ["candidscan.cli", "candidscan.pages.server", "streamlit.web.cli", "tests.server"]
multiprocessing.set_forkserver_preload(IMPORTED)


class Forked(FORKS.Process):
    """The command line in a child process, with the methods of `Popen` that tests use."""

    def __init__(self, arguments, log, environment):
        super().__init__()
        self.arguments, self.log, self.environment = arguments, log, environment
        self.start()

    def run(self):
        from candidscan.cli import app

        with self.log.open("w") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        os.environ.clear()
        os.environ.update(self.environment)
        tempfile.tempdir = None
        app(self.arguments)

    def poll(self):
        return self.exitcode

    def wait(self):
        self.join()
        return self.exitcode


@dataclass
class Server:
    port: int
    log: Path
    process: subprocess.Popen = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def setup_link(self):
        return re.search(r"http\S+/setup\?token=\S+", self.log.read_text())[0]

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def ask(self, path, method="GET", body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response


@contextmanager
def serve(home, *options, workers=1, program=None, cwd=None, log_name="server.log", **environment):
    """A worker, and the app with `program` or `cwd`, is a new interpreter. That takes seconds."""
    server = Server(free_port(), home / log_name)
    home.mkdir(exist_ok=True)
    own = {"CANDIDSCAN_HOME": str(home), "CANDIDSCAN_DATABASE_URL": "", "CANDIDSCAN_PUBLIC_URL": ""}
    arguments = ["serve", "--port", str(server.port), *map(str, options)]
    with server.log.open("w") as log:
        env = os.environ | own | {"CANDIDSCAN_WORKERS": str(workers)} | environment
        if program or cwd:
            command = [*(program or (sys.executable, "-m", "candidscan")), *arguments]
            process = subprocess.Popen(command, stdout=log, stderr=log, env=env, cwd=cwd)
        else:
            process = Forked(arguments, server.log, env)
    server.process = process
    try:
        _wait_until_healthy(server, process)
        yield server
    finally:
        _kill_with_workers(process)


def _kill_with_workers(process):
    """They would stop by themselves, but use the database meanwhile."""
    workers = []
    with suppress(psutil.NoSuchProcess):
        workers = psutil.Process(process.pid).children() if process.poll() is None else []
    process.kill()
    process.wait()
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def _wait_until_healthy(server, process):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if server.ask("/healthz").status == 200:
                return
        time.sleep(0.05)
    raise AssertionError(f"The app did not start:\n{server.log.read_text()}")
