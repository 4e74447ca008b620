"""The three files from which a model is added through the app."""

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
USER = TypeAdapter(User)


@dataclass(frozen=True)
class ModelUpload:
    network: InputFile
    description: InputFile
    cases: InputFile
    """A zip with a manifest and the files that it names."""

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

    def spool(self, spool: Spool, job_id: str, owner: User) -> None:
        files = {NETWORK: self.network, DESCRIPTION: self.description, CASES: self.cases}
        for name, file in files.items():
            with file.open() as stream:
                spool.write(job_id, name, stream.read())
        spool.write(job_id, OWNER, USER.dump_json(owner))

    @classmethod
    def spooled(cls, spool: Spool, job_id: str) -> tuple[Self, User]:
        """Return what `spool` has stored."""
        names = (NETWORK, DESCRIPTION, CASES)
        files = (InputFile(name, partial(spool.open, job_id, name)) for name in names)
        return cls(*files), USER.validate_json(spool.read(job_id, OWNER))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="candidscan-model-") as folder:
        yield Path(folder).resolve()
