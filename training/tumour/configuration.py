"""The configuration of a training run: its sources, its starting weights and its schedule."""

import hashlib
import tomllib
from pathlib import Path
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from candidscan.bench.datasets.partition import Split, image_sha256
from candidscan.bench.datasets.splits import EXTERNAL_SOURCES, read_source, split_of
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case

SHIPPED_CONFIGURATION = Path(__file__).with_name("shipped.toml")


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Start(_Strict):
    """Either a public encoder, or the bundle of an earlier run."""

    encoder: str | None = None
    """A ResNet-18 in timm's layout, by its name on Hugging Face."""
    bundle: Path | None = None
    commit: str | None = None
    """With it, `bundle` is a path in that commit of the project's repository."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.encoder is None) == (self.bundle is None):
            raise ValueError("give either an encoder or a bundle")
        return self


class Source(_Strict):
    manifest: Path
    """Relative to the corpus, or absolute."""
    credit: str
    shares: dict[str, NonNegativeFloat]
    """Its weight in each batch, by label or by "label/sequence". A weight of 0 leaves rows out."""
    skull_stripped: bool = False
    boxes: bool = False
    """Its masks are boxes around the tumour."""
    other_kinds: bool = False
    """Its label `tumour` means none of the three types, and not just any tumour."""
    partial_outlines: bool = False
    """In a series with an outline, a slice without one may still show the tumour."""

    def group_of(self, case: Case) -> str:
        """The entry of `shares` that the case falls under. Raises UnreadableError if none."""
        for name in (f"{case.label}/{case.text('sequence')}", case.label):
            if name in self.shares:
                return name
        cause = f"line {case.row.line} has the label {case.label!r}, which is given no share"
        raise UnreadableError(str(case.row.table), cause)


SourceCases = list[tuple[Source, list[Case]]]


class Schedule(_Strict):
    seed: NonNegativeInt = 0
    steps: PositiveInt
    batch: PositiveInt = 24
    input_px: PositiveInt = 192
    small_steps: NonNegativeInt = 0
    """So many of the first steps use images 32 pixels smaller, which cost about a third less."""
    rate: PositiveFloat
    encoder_rate: PositiveFloat
    """The encoder's convolutions have large weights, so they need a larger step to move at all."""
    freeze_first_layers: bool = False
    """Saves about a fifth of the work, where those layers have already learned MRI."""
    freeze_batch_norm: bool = False
    """Keeps the earlier run's statistics, which a few scans of one site would otherwise move."""
    validate_every: PositiveInt = 500
    mine_every: PositiveInt = 1500
    """Steps between the rounds in which false marks are sought and labels get outlines."""


class Configuration(_Strict):
    start: Start
    schedule: Schedule
    sources: tuple[Source, ...]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises UnreadableError, naming every wrong field."""
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except tomllib.TOMLDecodeError as error:
            raise UnreadableError(str(path), f"it is not valid TOML: {error}") from error
        except ValidationError as error:
            wrong = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise UnreadableError(str(path), "; ".join(wrong)) from error

    def overridden(self, *, steps: int | None, seed: int | None, start: Path | None) -> Self:
        """With what the command line gives in place of the file's own values."""
        own = self.schedule
        changes: dict[str, int | None] = {} if seed is None else {"seed": seed}
        if steps:
            changes |= {"steps": steps, "small_steps": own.small_steps * steps // own.steps}
        begin = Start(bundle=start) if start else self.start
        return self.model_copy(update={"schedule": own.model_copy(update=changes), "start": begin})

    def cases(self, corpus: Path, split: Split) -> SourceCases:
        """Each source's rows in `split`. A row that is in no split is for training.

        Raises UnreadableError for an external test set, or a patient who is in two splits.
        """
        chosen: SourceCases = []
        splits: dict[str, Split] = {}
        for source in self.sources:
            own = []
            for case in read_source(corpus / source.manifest):
                if case.dataset in EXTERNAL_SOURCES:
                    cause = f"{case.dataset} is an external test set, which nothing may train on"
                    raise UnreadableError(str(case.row.table), cause)
                stated = split_of(case, unstated=Split.TRAIN)
                if stated and splits.setdefault(case.patient_id, stated) is not stated:
                    cause = f"the patient of line {case.row.line} is in another split elsewhere"
                    raise UnreadableError(str(case.row.table), cause)
                if stated is split and source.shares[source.group_of(case)]:
                    own.append(case)
            chosen.append((source, own))
        return chosen


def corpus_sha256(cases: list[Case]) -> str:
    """One hash of the rows, images and masks of these cases, wherever their files lie."""
    digest = hashlib.sha256()
    for case in cases:
        cells = {name: cell for name, cell in case.row.cells.items() if name not in case.files}
        digest.update(f"{sorted(cells.items())}{image_sha256(case)}".encode())
        for mask in filter(None, (case.mask, case.row.file("whole_mask"))):
            digest.update(mask.read_bytes())
    return digest.hexdigest()
