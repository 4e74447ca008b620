"""The files from which a model is added through the app."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.data.tables.manifest import Case
from candidscan.models.description import Description
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.jobs.spool import Spool

NETWORK, DESCRIPTION, CASES, OWNER = "network.onnx", "description.yaml", "cases.zip", "owner"
WEIGHTS, WEIGHTS_NAME = "weights", "weights-name"
USER = TypeAdapter(User)


@dataclass(frozen=True)
class ModelUpload:
    network: InputFile
    description: InputFile
    cases: InputFile
    """A zip with a manifest and the files that it names."""
    weights: InputFile | None = None
    """Where the export wrote them apart, as in net.onnx.data. The network names this file."""

    def checked_name(self) -> str:
        """Return the model's name. Raises SiteError for a fault in the description or the zip."""
        with scratch_folder() as folder:
            try:
                return self.unpack(folder)[0].name
            except UnreadableError as error:
                words = str(error).replace(str(folder / DESCRIPTION), self.description.name)
                raise SiteError(words.replace(str(folder / CASES), self.cases.name)) from error

    def unpack(self, folder: Path) -> tuple[Description, list[Case]]:
        from candidscan.bench.scoring.uploads.archive import unpack_cases  # slow to load

        with self.description.open() as stream:
            (folder / DESCRIPTION).write_bytes(stream.read())
        return Description.read(folder / DESCRIPTION), unpack_cases(self.cases, folder / CASES)

    def write_network(self, folder: Path) -> Path:
        """Write the network into a new folder, beside any weights, and return its path."""
        folder.mkdir()
        files = {Path(self.weights.name).name: self.weights} if self.weights else {}
        for name, file in (files | {NETWORK: self.network}).items():
            with file.open() as stream:
                (folder / name).write_bytes(stream.read())
        return folder / NETWORK

    def spool(self, spool: Spool, job_id: str, owner: User) -> None:
        files = {NETWORK: self.network, DESCRIPTION: self.description, CASES: self.cases}
        if self.weights:
            files[WEIGHTS] = self.weights
            spool.write(job_id, WEIGHTS_NAME, self.weights.name.encode())
        for name, file in files.items():
            with file.open() as stream:
                spool.write(job_id, name, stream.read())
        spool.write(job_id, OWNER, USER.dump_json(owner))

    @classmethod
    def spooled(cls, spool: Spool, job_id: str) -> tuple[Self, User]:
        """Return what `spool` has stored."""
        names = {name: name for name in (NETWORK, DESCRIPTION, CASES)}
        if WEIGHTS in spool.names(job_id):
            names[WEIGHTS] = spool.read(job_id, WEIGHTS_NAME).decode()
        files = (InputFile(name, partial(spool.open, job_id, key)) for key, name in names.items())
        return cls(*files), USER.validate_json(spool.read(job_id, OWNER))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="candidscan-model-") as folder:
        yield Path(folder).resolve()
