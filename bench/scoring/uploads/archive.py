"""Uploaded files and zips as one folder in memory, out of which no path may lead."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from candidscan.bench.scoring.inputs.memory import MemoryPath
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile, Unpacker, is_system_litter
from candidscan.data.tables.spreadsheet import WORKBOOK_SUFFIXES

MANIFEST, PREDICTIONS, AGAINST = "manifest.csv", "predictions.csv", "against.csv"
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
PACKED = "upload.zip"
"""What the browser calls the zip into which it packs a large folder."""


def open_upload(uploaded: Sequence[InputFile]) -> tuple[Path, list[Path]]:
    """Return the folder and its files. Raises UnreadableError.

    Beside other files, a zip becomes a folder of its own name, as on a desktop.
    """
    unpacker, by_path = Unpacker(), dict[str, InputFile]()
    for file in sorted(uploaded, key=_is_zip):
        if _is_zip(file):
            members = {
                each.name.removeprefix(f"{file.name}/").replace("\\", "/"): each
                for each in unpacker.members(file)
                if not is_system_litter(each.name)
            }
            folder = _folder_for(file, members, by_path) if uploaded[1:] else ""
            by_path |= {folder + name: each for name, each in members.items()}
        elif file.name in by_path:
            cause = "two files have this name; upload each within a folder of another name"
            raise UnreadableError(file.name, cause)
        elif not is_system_litter(file.name):
            by_path[file.name] = file
    root = MemoryPath.folder(by_path)
    for name in by_path:
        keep_inside(root, Path(uploaded[0].name), name, [root / name])
    return root, [root / name for name in by_path]


def _is_zip(file: InputFile) -> bool:
    return file.name.lower().endswith(".zip") and "/" not in file.name


def _folder_for(file: InputFile, members: Iterable[str], taken: Iterable[str]) -> str:
    stem = PurePosixPath(file.name).stem
    tops, used = ({name.partition("/")[0] for name in names} for names in (members, taken))
    is_in_folders = all("/" in name for name in members)
    if is_in_folders and (tops == {stem} or file.name == PACKED) and tops.isdisjoint(used):
        return ""
    names = (stem, *(f"{stem} {number}" for number in range(2, len(used) + 2)))
    return next(f"{name}/" for name in names if name not in used)


def keep_inside(root: Path, table: Path, name: str, paths: Iterable[Path]) -> None:
    """Raise UnreadableError if one of the paths, which `name` has in `table`, leaves `root`."""
    for path in paths:
        if "\0" in str(path) or not Path(os.path.normpath(str(path))).is_relative_to(str(root)):
            cause = f"a path of {name!r} leads out of the upload; make it relative to this file"
            raise UnreadableError(str(table), cause)
