"""Debian's Orthanc with its DICOMweb plugin, as a stand-in PACS with a configuration of its own.

Orthanc 1.10 cannot bind its ports to one address. So it is told to refuse every host but this one,
and its DICOM port stays closed unless a caller is named.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2

PROGRAM = shutil.which("Orthanc", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
INSTALLED = PROGRAM is not None and PLUGIN.exists()
NOT_INSTALLED = "This needs Orthanc: apt-get install orthanc orthanc-dicomweb"
AE_TITLE, LOOPBACK = "ORTHANC", "127.0.0.1"
PATIENCE_SECONDS = 120
SERVER_PORTS = range(20000, 32768)
"""Below those that the system hands out by itself."""


def free_port() -> int:
    """On loopback. No outgoing connection can take it while its server is down."""
    while True:
        port = secrets.choice(SERVER_PORTS)
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port


class Orthanc:
    """One server. Its ports and what it has stored outlast `kill` and `start`.

    `callers` are the AE titles that may send to it. `options` override its configuration.
    """

    def __init__(self, folder: Path, callers: Sequence[str] = (), **options: object) -> None:
        self.folder, self.http_port, self.dicom_port = folder, free_port(), free_port()
        self.url = f"http://{LOOPBACK}:{self.http_port}"
        self.dicomweb_url = f"{self.url}/dicom-web"
        self.dicom_url = f"dicom://{AE_TITLE}@{LOOPBACK}:{self.dicom_port}"
        self.log = folder / "orthanc.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._http = httpx2.Client(base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False)
        # A caller's port is never used, but Orthanc wants one.
        self._modalities = {f"caller-{n}": [ae, LOOPBACK, 1] for n, ae in enumerate(callers)}
        self._options = {
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "Plugins": [str(PLUGIN)],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": False,
            "DicomServerEnabled": bool(callers),
            "DicomAet": AE_TITLE,
            "DicomPort": self.dicom_port,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomScuTimeout": PATIENCE_SECONDS,
            "SaveJobs": False,
            "SyncStorageArea": False,
        } | options

    def start(self) -> None:
        """Returns once it answers."""
        if PROGRAM is None or not INSTALLED:
            raise OSError(NOT_INSTALLED)
        self.folder.mkdir(parents=True, exist_ok=True)
        configuration = self.folder / "orthanc.json"
        configuration.write_text(json.dumps(self._options | {"DicomModalities": self._modalities}))
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([PROGRAM, configuration], stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                self._http.get("/system")
                return
            time.sleep(0.05)
        self.kill()
        raise OSError(f"Orthanc did not start:\n{self.log.read_text(errors='replace')}")

    def kill(self) -> None:
        """Without warning, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def ask(self, method: str, path: str, **request: Any) -> Any:
        """A call to its REST API. Gives the JSON answer, and raises for an error status."""
        answer = self._http.request(method, path, **request).raise_for_status()
        return answer.json() if answer.content else None

    def add_modality(self, name: str, ae_title: str, port: int) -> None:
        """A DICOM node on loopback that it can `send` to."""
        self._modalities[name] = [ae_title, LOOPBACK, port]
        self.ask("PUT", f"/modalities/{name}", json=self._modalities[name])

    def upload(self, dicom: bytes) -> str:
        """Stores one file. Gives Orthanc's ID of its study."""
        return str(self.ask("POST", "/instances", content=dicom)["ParentStudy"])

    def send(self, modality: str, *resources: str, wait: bool = True) -> None:
        """C-STORE of studies, series or instances, by Orthanc's IDs."""
        order = {"Resources": resources, "Synchronous": wait}
        self.ask("POST", f"/modalities/{modality}/store", json=order)

    def instances(self, study: str) -> list[str]:
        """Orthanc's IDs of all that is filed under a study."""
        return [instance["ID"] for instance in self.ask("GET", f"/studies/{study}/instances")]

    def download(self, instance: str) -> bytes:
        """The file as it is stored."""
        return self._http.get(f"/instances/{instance}/file").raise_for_status().content


@contextmanager
def running_orthanc(
    folder: Path, callers: Sequence[str] = (), **options: object
) -> Iterator[Orthanc]:
    """Started, and killed on the way out."""
    orthanc = Orthanc(folder, callers, **options)
    orthanc.start()
    try:
        yield orthanc
    finally:
        orthanc.kill()
