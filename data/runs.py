"""A mask as runs: the places, counted along its rows, at which it turns on and off again."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def runs_of(mask: NDArray[np.bool_]) -> list[int]:
    """Return the start and the end of each run of marked voxels, in one rising list."""
    return np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False)).tolist()


def mask_of(runs: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The inverse of `runs_of`. Raises ValueError for runs that do not fit the shape."""
    lengths: NDArray[Any] = np.diff(np.asarray(runs, np.int64), prepend=0, append=math.prod(shape))
    if len(lengths) % 2 == 0 or (lengths < 0).any():
        raise ValueError("the runs do not fit the mask")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape)
