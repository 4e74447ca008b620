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
from candidscan.data.tables.manifest import Case, read_manifest
from candidscan.models.description import Description
from candidscan.models.tier import Tier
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
    """A zip with the manifest of each tier, and the files that it names."""
    weights: InputFile | None = None
    """Where the export wrote them apart, as in net.onnx.data. The network names this file."""

    def checked_name(self) -> str:
        """Return the model's name. Raises SiteError for a fault in the description or the zip."""
        from candidscan.bench.scoring.inputs.memory import without_root

        try:
            described = self.read_description()
            cases_in_zip(self.cases, described)
        except UnreadableError as error:
            raise SiteError(without_root(str(error))) from error
        return described.name

    def read_description(self) -> Description:
        """Raises UnreadableError, which names every wrong field."""
        with self.description.open() as stream:
            return Description.parse(self.description.name, stream.read())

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


def cases_in_zip(upload: InputFile, described: Description) -> dict[Tier, list[Case]]:
    """Return each tier's cases, whose files stay in memory. Raises UnreadableError.

    A lone tier's manifest is `manifest.csv`. With two, each is named after its tier.
    """
    from candidscan.bench.scoring.uploads import archive  # slow to load

    root, files = archive.open_upload([upload])
    tables = [path for path in files if path.suffix.lower() in archive.TABLE_SUFFIXES]
    by_tier = {}
    for tier in described.tiers:
        stem = tier if len(described.tiers) > 1 else "manifest"
        found = [path for path in tables if path.stem.lower() == stem]
        if len(found) != 1:
            cause = f"it must hold one {stem}.csv, or a workbook of that name, and has {len(found)}"
            raise UnreadableError(upload.name, cause)
        by_tier[tier] = read_manifest(found[0])
        for case in by_tier[tier]:
            archive.keep_inside(root, found[0], case.case_id, case.files.values())
    return by_tier


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder for a network. It is not encrypted, so no scan may be written there."""
    with tempfile.TemporaryDirectory(prefix="candidscan-model-") as folder:
        yield Path(folder).resolve()
