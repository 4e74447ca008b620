"""What in an upload can be the reference or a model's predictions, and what most likely is."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from candidscan.bench.scoring.inputs.candidates import PREDICTED, REFERENCE
from candidscan.bench.scoring.inputs.forms.side_by_side import PATIENT_COLUMN
from candidscan.bench.scoring.inputs.forms.yolo import NOT_LABELS, is_yolo_file
from candidscan.bench.scoring.inputs.memory import without_root
from candidscan.bench.scoring.inputs.scores import SCORE_WORD
from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX
from candidscan.bench.scoring.uploads.archive import PACKED, TABLE_SUFFIXES, open_upload
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.arrays import ARRAY_SUFFIXES, read_arrays
from candidscan.data.readers.files import InputFile
from candidscan.data.tables.table import column_name, column_names

MOST_CHOICES = 200
TEXT_SUFFIXES = (".txt", ".md")
LOOSE_TEXTS = "YOLO's text files"
OF_A_MODEL = re.compile(r"(^|[/_ -])(pred|against)", re.I)
SCORE_GROUP = re.compile(rf"(.*_)?{SCORE_WORD}_(?=.)")
USABLE = "no table, NumPy file, or folder of masks or of YOLO's text files"


@dataclass(frozen=True)
class Columns:
    """A table's columns, and those whose names tell their part."""

    names: list[str]

    @property
    def truth(self) -> str | None:
        return _only(filter(REFERENCE.fullmatch, self.names)) or _only({"label"} & {*self.names})

    @property
    def patient(self) -> str | None:
        named = filter(PATIENT_COLUMN.fullmatch, self.names)
        return "patient_id" if "patient_id" in self.names else _only(named)

    @property
    def predictions(self) -> list[str]:
        return list(filter(PREDICTED.fullmatch, self.names))

    @property
    def score_groups(self) -> list[str]:
        """Patterns such as `prob_*`, for the columns that hold one model's score of each class."""
        starts = Counter(found[0] for name in self.names if (found := SCORE_GROUP.match(name)))
        return [f"{start}*" for start, count in starts.items() if count > 1]


@dataclass(frozen=True, eq=False)
class Upload:
    """Each choice is given by its path in the upload, and a folder's ends in a slash."""

    name: str
    root: Path
    has_images: bool
    tables: dict[str, Path]
    yolo_folders: dict[str, Path]
    others: dict[str, Path]
    """Folders of masks, and NumPy files."""
    _columns: dict[str, Columns] = field(default_factory=dict)

    @classmethod
    def of(cls, uploaded: Sequence[InputFile]) -> Self:
        """Raises UnreadableError for a damaged zip, and where nothing can be scored."""
        try:
            return cls._of(uploaded)
        except UnreadableError as error:
            raise UnreadableError(*map(without_root, error.args)) from error

    @classmethod
    def _of(cls, uploaded: Sequence[InputFile]) -> Self:
        root, files = open_upload(uploaded)

        def with_suffix(*suffixes: str) -> list[Path]:
            return [path for path in files if path.suffix.lower() in suffixes]

        def by_name(paths: Iterable[Path], end: str = "") -> dict[str, Path]:
            ordered = sorted(set(paths), key=lambda path: (len(path.parts), str(path)))
            return {
                path.relative_to(root).as_posix() + end if path != root else LOOSE_TEXTS: path
                for path in ordered[:MOST_CHOICES]
            }

        texts = [x for x in with_suffix(*TEXT_SUFFIXES) if not NOT_LABELS.fullmatch(x.name)]
        yolo = {path.parent for path in texts if path.suffix == ".txt" and is_yolo_file(path)}
        tables = with_suffix(*TABLE_SUFFIXES) + [x for x in texts if x.parent not in yolo]
        images = [path for path in files if IMAGE_SUFFIX.search(path.name)]
        # A model may write each case's mask into a folder of its own.
        folders = {folder for x in images for folder in (x.parent, x.parent.parent)}
        others = by_name((x for x in folders if x != root and x.is_relative_to(root)), "/")
        others |= by_name(with_suffix(*ARRAY_SUFFIXES))
        tops = list(dict.fromkeys(path.relative_to(root).parts[0] for path in files))
        if len(uploaded) == 1 and uploaded[0].name != PACKED:
            tops = [uploaded[0].name]
        name = ", ".join(tops) if len(tops) <= 3 else f"{len(tops):,} files"
        upload = cls(name, root, bool(images), by_name(tables), by_name(yolo, "/"), others)
        if not upload.choices:
            raise UnreadableError(name, f"it holds {USABLE}")
        return upload

    @property
    def choices(self) -> dict[str, Path]:
        return self.tables | self.yolo_folders | self.others

    @property
    def reference(self) -> str | None:
        """The likely reference, if one alone is likely."""
        stems = {name: column_name(path.stem) for name, path in self.choices.items()}
        if manifests := [name for name in self.tables if stems[name] == "manifest"]:
            return _only(manifests)
        for group in (
            [name for name, stem in stems.items() if REFERENCE.fullmatch(stem)],
            [name for name in self.tables if not OF_A_MODEL.search(name)],
            [name for name in self.yolo_folders if not OF_A_MODEL.search(name)],
        ):
            if group:
                return _only(group)
        return _only(self.choices)

    @property
    def predictions(self) -> list[str]:
        """The likely predictions, with those that are named `against` last."""
        reference, choices = self.reference, self.choices
        for group in (
            [name for name in self.tables if OF_A_MODEL.search(choices[name].name)],
            [name for name in self.yolo_folders if reference or OF_A_MODEL.search(name)],
            [name for name in self.others if OF_A_MODEL.search(choices[name].name)],
        ):
            if models := [name for name in group if name != reference]:
                return sorted(models, key=lambda name: ("against" in name.lower(), Path(name).stem))
        return []

    def columns(self, choice: str | None) -> Columns:
        """Return a table's columns, or an .npz file's arrays. Raises UnreadableError."""
        if choice is None:
            return Columns([])
        if choice not in self._columns:
            path, names = self.choices[choice], list[str]()
            try:
                if choice in self.tables:
                    names = column_names(path)
                elif path.suffix.lower() == ".npz" and isinstance(held := read_arrays(path), dict):
                    names = list(map(column_name, held))
            except UnreadableError as error:
                raise UnreadableError(choice, error.cause) from error
            self._columns[choice] = Columns(list(dict.fromkeys(names)))
        return self._columns[choice]


def _only(names: Iterable[str]) -> str | None:
    found = list(names)
    return found[0] if len(found) == 1 else None
