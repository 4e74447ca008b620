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


def without_channels(
    source: str, mask: NDArray[Any], axes: tuple[int, ...] = (0, -1)
) -> NDArray[Any]:
    """Return a one-hot or softmax mask as labels, and any other as it is.

    Such channels lie along one of `axes`, and add up to 1 everywhere, which slices never do.
    Raises UnreadableError unless the first channel is the background.
    """
    if mask.ndim < 3 or mask.dtype.kind not in "biuf" or not mask.size:
        return mask
    for axis in axes:
        if (count := mask.shape[axis]) > 1 and np.allclose(mask.sum(axis), 1, atol=0.01):
            labels = np.asarray(mask.argmax(axis), np.min_scalar_type(count))
            if np.bincount(labels.ravel()).argmax():
                cause = f"the first of its {count} channels is not the background"
                raise UnreadableError(source, f"{cause}; save it as one label map")
            return labels
    return mask
