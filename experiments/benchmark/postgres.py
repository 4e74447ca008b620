"""A throwaway PostgreSQL server on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from candidscan.experiments.benchmark.orthanc import LOOPBACK, free_port

DEBIAN_FOLDERS = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join([os.environ.get("PATH", ""), *DEBIAN_FOLDERS]))
NOT_INSTALLED = "This needs PostgreSQL: apt-get install postgresql"
OWNER = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root


class Cluster:
    """`settings` are the server's own, by their names in postgresql.conf."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self.folder, self.port, self._settings = folder, free_port(), settings
        self.url = f"postgresql://test@{LOOPBACK}:{self.port}/postgres"

    @property
    def process_id(self) -> int:
        """Of the process that starts all the others."""
        return int((self.folder / "data" / "postmaster.pid").read_text().split()[0])

    def control(self, *arguments: str, check: bool = True) -> None:
        command = [_program("pg_ctl"), "--silent", "-D", "data", "-l", "log", *arguments]
        subprocess.run(command, check=check, cwd=self.folder, user=OWNER, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        settings = (f"-c {name}={value}" for name, value in self._settings.items())
        self.control("start", "-o", " ".join([f"-h {LOOPBACK} -p {self.port} -k ''", *settings]))

    def crash(self, check: bool = True) -> None:
        self.control("stop", "--mode=immediate", check=check)

    def dump(self, file: Path) -> None:
        """Every schema, as SQL."""
        subprocess.run([_program("pg_dump"), "--file", file, self.url], check=True)


@contextmanager
def running_cluster(**settings: object) -> Iterator[Cluster]:
    """It goes with all its data on the way out. Raises OSError if PostgreSQL is not installed."""
    with tempfile.TemporaryDirectory() as folder:
        server = Cluster(Path(folder), **settings)
        if PG_CTL and OWNER:
            shutil.chown(folder, OWNER)
        server.control("initdb", "-o", "-U test -A trust -E UTF8 --locale=C --no-sync")
        try:
            server.start()
            yield server
        finally:
            server.crash(check=False)


def _program(name: str) -> str:
    if PG_CTL is None:
        raise OSError(NOT_INSTALLED)
    return str(Path(PG_CTL).resolve().with_name(name))
