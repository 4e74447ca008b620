"""A mask as runs: the places, counted along its rows, at which it turns on and off again."""

import numpy as np
from numpy.typing import NDArray


def runs_of(mask: NDArray[np.bool_]) -> list[int]:
    """Return the start and the end of each run of marked voxels, in one rising list."""
    return np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False)).tolist()
