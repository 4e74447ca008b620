"""A throwaway site, run through the command line as a hospital would run it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from candidscan.experiments.benchmark.orthanc import AE_TITLE, PATIENCE_SECONDS, free_port
from candidscan.experiments.simulation.ledger import Ledger
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.policy import Policies
from candidscan.service.storage.database import Database

WORKERS, QUIET_SECONDS = 2, 2
CALLED_AE = "CANDIDSCAN"
COMMAND = (sys.executable, "-m", "candidscan")
LOG_LINES_SHOWN = 10


class ThrowawaySite:
    """All that it writes, but for its database, lies in `folder`: data, logs, temporary files."""

    def __init__(self, folder: Path, database_url: str) -> None:
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.log = folder / "receive.log"
        temporary = folder / "temporary"
        for each in (self.home, temporary):
            each.mkdir(parents=True)
        # No setting of the user's own site may reach this one.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith("CANDIDSCAN_")
        } | {
            "CANDIDSCAN_HOME": str(self.home),
            "CANDIDSCAN_DATABASE_URL": database_url,
            "TMPDIR": str(temporary),
        }
        self.database = Database(database_url)
        self.ledger = Ledger(self.database, self.home / "scans")

    def set_up(self, send_to: str | None) -> None:
        Policies(self.database).change(OPERATOR, simulated=True, send_to=send_to)

    @contextmanager
    def receiving(self) -> Iterator["subprocess.Popen[bytes]"]:
        """`candidscan receive`, once it listens and its workers have started. Raises OSError."""
        options = {"port": self.port, "allow": AE_TITLE, "ae-title": CALLED_AE}
        options |= {"workers": WORKERS, "quiet-seconds": QUIET_SECONDS}
        command = [*COMMAND, "receive", *(f"--{name}={each}" for name, each in options.items())]
        with (
            self.log.open("ab") as log,
            subprocess.Popen(command, env=self._environment, stdout=log, stderr=log) as node,
        ):
            try:
                deadline = time.monotonic() + PATIENCE_SECONDS
                while self.log.read_bytes().count(b"worker started") < WORKERS:
                    if node.poll() is not None or time.monotonic() > deadline:
                        raise self._failure("receive")
                    time.sleep(0.2)
                yield node
            finally:
                node.terminate()
                node.wait()  # after Ctrl+C, leaving the `with` would not wait for it

    def report(self, folder: Path) -> dict[str, Any]:
        """`candidscan review report`, which leaves its files in `folder`. Raises OSError."""
        command = [*COMMAND, "review", "report", "--json", f"--out={folder}"]
        with self.log.open("ab") as log:
            ended = subprocess.run(
                command, env=self._environment, stdout=subprocess.PIPE, stderr=log
            )
        if ended.returncode:
            raise self._failure("review report")
        return dict(json.loads(ended.stdout))

    def _failure(self, command: str) -> OSError:
        lines = self.log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        return OSError(f"candidscan {command} failed. Its log ends: {' | '.join(lines)}")
