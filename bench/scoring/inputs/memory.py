"""Paths to files that are held in memory, so that an upload or an array never lies on a disk."""

import errno
import hashlib
import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Self

from candidscan.data.readers.files import InputFile
from candidscan.data.tables.table import Row

if TYPE_CHECKING:
    LocalPath = Path
else:
    LocalPath = type(Path())  # before Python 3.12, Path itself cannot be subclassed

ROOT = Path("/candidscan-memory").absolute()
"""Where these files seem to lie. Messages leave it out."""


class MemoryPath(LocalPath):
    """A read-only path. Whatever would ask the operating system for it finds no file."""

    _files: Mapping[str, InputFile] = {}

    @classmethod
    def folder(cls, files: Mapping[str, InputFile]) -> Self:
        """Return the root of a folder that holds these files, by their relative paths."""
        root = cls(ROOT)
        root._files = {str(root / name): file for name, file in files.items()}
        return root

    def joinpath(self, *parts: Any, **_: Any) -> Self:
        joined = type(self)(os.path.normpath(PurePath(str(self), *map(str, parts))))
        joined._files = self._files
        return joined

    def __truediv__(self, part: Any) -> Self:
        return self.joinpath(part)

    @property
    def parent(self) -> Self:
        return self / ".."

    def resolve(self, *_: Any, **__: Any) -> Self:
        return self

    def is_file(self, *_: Any, **__: Any) -> bool:
        return str(self) in self._files

    def is_dir(self, *_: Any, **__: Any) -> bool:
        return not self.is_file() and any(self.rglob("*"))

    def exists(self, *_: Any, **__: Any) -> bool:
        return self.is_file() or self.is_dir()

    def rglob(self, pattern: Any, *_: Any, **__: Any) -> Any:
        """Yield the files at any depth whose name fits. Folders are not listed."""
        folder = f"{self}{os.sep}"
        inside = (self / name for name in self._files if name.startswith(folder))
        return (path for path in inside if fnmatch(path.name, pattern))

    def glob(self, pattern: Any, *_: Any, **__: Any) -> Any:
        return (path for path in self.rglob(pattern) if path.parent == self)

    def open(self, *args: Any, **options: Any) -> Any:
        if not self.is_file():
            raise self._missing()
        stream = self._files[str(self)].open()
        is_binary = "b" in (args[0] if args else options.get("mode", "r"))
        return stream if is_binary else io.TextIOWrapper(stream, options.get("encoding"))

    def __fspath__(self) -> str:
        raise self._missing()

    def __repr__(self) -> str:
        """Changes with the content, since the key under which a run resumes is a hash of it."""
        return f"MemoryPath({str(self)!r}, {[file.stamp for _, file in self._own()]})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker gets this one file, and not the whole folder."""
        return type(self), (str(self),), {"_files": dict(self._own())}

    def _own(self) -> Iterator[tuple[str, InputFile]]:
        if self.is_file():
            yield str(self), self._files[str(self)]

    def _missing(self) -> OSError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))


def without_root(message: str) -> str:
    """Return a message with each path as it is within its upload."""
    return message.replace(f"{ROOT}{os.sep}", "").replace(str(ROOT), "the upload")


def memory_file(name: str, content: bytes) -> Path:
    """Return a path from which these bytes can be read."""
    stamp = hashlib.sha256(content).hexdigest()
    return (
        MemoryPath.folder({name: replace(InputFile.from_bytes(name, content), stamp=stamp)}) / name
    )


@dataclass(frozen=True)
class RowWithFiles(Row):
    """A row that was made up for files which need not lie beside its table."""

    attached: Mapping[str, Path | None] = field(default_factory=dict)
    """By column."""

    @classmethod
    def of(cls, table: Path, line: int, cells: Mapping[str, str], **files: Path | None) -> Self:
        named = {column: path.name if path else "" for column, path in files.items()}
        return cls(table, line, {**cells, **named}, attached=files)

    def file(self, column: str) -> Path | None:
        return self.attached.get(column) if self.text(column) else None
