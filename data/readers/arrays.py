"""NumPy's .npy and .npz files. One that holds pickled objects is refused, since those run code."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_BYTES

ARRAY_SUFFIXES = (".npy", ".npz")
DAMAGE = (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Return a file's one array, or its arrays by name. Raises UnreadableError."""
    try:
        with path.open("rb") as stream:
            content = np.load(stream, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            if sum(each.file_size for each in content.zip.infolist()) > MAX_BYTES:
                raise UnreadableError(str(path), f"it unpacks to more than {MAX_BYTES >> 30} GB")
            named = {key: np.asarray(content[key]) for key in content}
    except DAMAGE as error:
        cause = "it holds no array of numbers or text; save class names with .astype(str)"
        raise UnreadableError(str(path), getattr(error, "strerror", None) or cause) from error
    # np.savez(file, array) gives its only array this name.
    return named["arr_0"] if list(named) == ["arr_0"] else named
