"""Image quality without a reference image, and the cases that differ most from their like."""

import math

import cv2
import numpy as np
import pandas as pd
from scipy import stats

from candidscan.data.scan import Scan
from candidscan.data.window import HEAD_LEVEL, intensity_window, scaled
from candidscan.inference.networks.normalize import slices_with_signal

MEANINGS = {
    "side_px": "The shorter side of a slice, in pixels.",
    "pixel_mm": "The coarser in-plane spacing.",
    "noise": "The noise's standard deviation over the mean tissue value (Immerkær, 1996).",
    "sharpness": "The share of the edges' strength that a blur of one pixel removes.",
    "saturated": "The share of tissue at the image's highest value.",
}
# Iglewicz and Hoaglin's limit for a z-score made of the median and its absolute deviation.
UNUSUAL_FROM = 3.5
SMALLEST_SPREADS = {"noise": 0.003, "sharpness": 0.01, "saturated": 0.01}
NOISE_KERNEL = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32)


def measure_quality(scan: Scan) -> dict[str, float | None]:
    """Measure the `MEANINGS` on the middle slice of those that show anything.

    A blank image has only its size.
    """
    in_plane = scan.spacing.in_plane
    size = {"side_px": min(scan.voxels.shape[1:]), "pixel_mm": in_plane and max(in_plane)}
    usable = slices_with_signal(scan.voxels)
    if not usable:
        return size
    values = scan.voxels[usable[len(usable) // 2]]
    image = scaled(values, intensity_window(values))
    tissue = image > HEAD_LEVEL
    if not tissue.any():
        return size
    residual = np.abs(cv2.filter2D(image, -1, NOISE_KERNEL))[tissue].mean()
    sharp, soft = (
        np.hypot(cv2.Sobel(each, -1, 1, 0), cv2.Sobel(each, -1, 0, 1))[tissue].mean()
        for each in (image, cv2.GaussianBlur(image, (0, 0), 1.0))
    )
    return size | {
        "noise": float(math.sqrt(math.pi / 2) * residual / 6 / image[tissue].mean()),
        "sharpness": float(1 - soft / sharp) if sharp else 0.0,
        "saturated": float((values[tissue] == values.max()).mean()),
    }


def unusual(cases: pd.DataFrame, alike: list[pd.Series]) -> pd.Series:
    """For each case, the measures in which it lies far from the cases of its group."""
    flags = {"blank": cases.side_px.notna() & cases.noise.isna()}
    for name, smallest in SMALLEST_SPREADS.items():
        groups = cases[name].astype(float).groupby(alike)
        distance = (cases[name] - groups.transform("median")).abs()
        spread = distance.groupby(alike).transform("median") / stats.norm.ppf(0.75)
        flags[name] = distance > UNUSUAL_FROM * spread.clip(lower=smallest)
    rows = pd.DataFrame(flags)
    return rows.apply(lambda row: ", ".join(rows.columns[row]) or None, axis=1)
