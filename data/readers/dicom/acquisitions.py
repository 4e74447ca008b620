"""Which frames make one volume, where a series holds a place more than once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from candidscan.data.readers.dicom.frames import DicomFrame

SAME_POSITION_MM = 0.05
SAME_SLICE_SHARE = 0.75
"""Of the step between slices. A repeat after the patient has moved lies nearer than this."""
MIXED = "The series holds several acquisitions that cannot be told apart, so it may mix them."


def first_volume(frames: Sequence[DicomFrame], depths_mm: NDArray[np.float64]) -> list[int]:
    """Return the indices of one frame for each position, by depth. `frames` are in volume order.

    The acquisition with the most positions is taken, and of equals the first. Others join it only
    where they lie mostly elsewhere, as the slabs or interleaved halves of one volume do.
    """
    members = defaultdict(list)
    for index, frame in enumerate(frames):
        members[frame.acquisition].append(index)
    acquisitions = [_one_at_each_depth(indices, depths_mm) for indices in members.values()]
    chosen, *others = sorted(acquisitions, key=len, reverse=True)
    step_mm = frames[0].step_mm or frames[0].thickness_mm or 0
    for other in others:
        own_step_mm = np.diff(depths_mm[other]).min() if other[1:] else 0
        near_mm = max(SAME_SLICE_SHARE * min(step_mm, own_step_mm), SAME_POSITION_MM)
        taken_mm = depths_mm[chosen]
        new = [index for index in other if np.abs(taken_mm - depths_mm[index]).min() > near_mm]
        if 2 * len(new) > len(other):
            chosen = chosen + new
    return sorted(chosen, key=lambda index: depths_mm[index])


def at_each_depth(depths_mm: NDArray[np.float64]) -> list[NDArray[np.intp]]:
    """Group indices by position, from the lowest."""
    order = np.argsort(depths_mm, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(depths_mm[order]) > SAME_POSITION_MM) + 1)


def may_be_mixed(frames: Sequence[DicomFrame], depths_mm: NDArray[np.float64]) -> bool:
    """Whether repeats differ only in image numbers that do not sort them into volumes."""
    firsts, is_tied = [], False
    for indices in at_each_depth(depths_mm):
        first, *later = (frames[index] for index in sorted(indices))
        if later and (first.acquisition, first.time) == (later[0].acquisition, later[0].time):
            firsts.append((first.volume_order, first.number))
            is_tied |= firsts[-1] == (later[0].volume_order, later[0].number)
    is_of_single_images = all(frame.image.frame_number is None for frame in frames)
    is_tiled = any(frame.image.is_tile for frame in frames)
    return is_tied or (is_of_single_images and not is_tiled and len(set(firsts)) < len(firsts))


def _one_at_each_depth(indices: list[int], depths_mm: NDArray[np.float64]) -> list[int]:
    return [indices[repeats.min()] for repeats in at_each_depth(depths_mm[indices])]
