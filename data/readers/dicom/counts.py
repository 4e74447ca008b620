"""What the counts and numbers in a series' headers say of images that are not there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydicom import Dataset

from candidscan.data.readers.dicom.naming import purpose
from candidscan.data.readers.dicom.values import whole_number
from candidscan.data.vocabulary import Purpose

SHORT = "Only {:,} of the series' {:,} images are here."
LATE_START = "The series' images are numbered from {}, so the first ones seem to be missing."
SKIPPED_NUMBERS = "The series' image numbers have gaps, so some images seem to be missing."
COUNT_KEYWORDS = ("NumberOfSeriesRelatedInstances", "InConcatenationTotalNumber")


@dataclass(frozen=True)
class FileCounts:
    frames: int
    number: int | None
    is_placed: bool
    stated_files: int
    stated_images: int
    """Like `stated_files`, it is 0 where the header does not say."""

    @classmethod
    def of(cls, dataset: Dataset, frames: int, *, is_placed: bool) -> Self:
        files = max(whole_number(dataset, keyword) or 0 for keyword in COUNT_KEYWORDS)
        # A reformat copies the count of the acquisition that it was made from.
        is_original = purpose(dataset) is not Purpose.DERIVED
        images = (whole_number(dataset, "ImagesInAcquisition") or 0) if is_original else 0
        return cls(frames, whole_number(dataset, "InstanceNumber"), is_placed, files, images)


def missing_images(files: Sequence[FileCounts]) -> Iterator[str]:
    """Yield a sentence for each sign that these files are not all of their series.

    A lone image is a picture that someone chose, whatever its header says of the others.
    """
    images = sum(file.frames for file in files)
    if images < 2:
        return
    if (stated := max(file.stated_images for file in files)) > images:
        yield SHORT.format(images, stated)
    elif (stated := max(file.stated_files for file in files)) > len(files):
        yield SHORT.format(len(files), stated)
    elif images == len(files):
        yield from _missing_numbers(files)


def _missing_numbers(files: Sequence[FileCounts]) -> Iterator[str]:
    numbers = sorted({file.number for file in files if file.number is not None})
    if len(numbers) < 2:
        return
    steps = np.diff(numbers)
    # Some scanners count from 100, or on from the series before. Those start beyond the count.
    if steps.min() < numbers[0] <= len(numbers):
        yield LATE_START.format(numbers[0])
    # Where there are positions, they tell better whether anything lies between two slices.
    if steps.max() > steps.min() and not all(file.is_placed for file in files):
        yield SKIPPED_NUMBERS
