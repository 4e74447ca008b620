"""A slice as the picture that someone else's 2D network was trained on."""

import math
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import FileKind
from candidscan.data.window import scaled
from candidscan.inference.networks.normalize import Frame, model_view
from candidscan.models.description import Description, Framing, Interpolation

Picture = NDArray[np.float32]
LETTERBOX_GREY = 114 / 255
IN_PILLOW = {
    Interpolation.NEAREST: Image.Resampling.NEAREST,
    Interpolation.PILLOW: Image.Resampling.BILINEAR,
    Interpolation.CUBIC: Image.Resampling.BICUBIC,
}


def picture_view(
    scan: Scan, index: int, described: Description, size: tuple[int, ...]
) -> tuple[Picture, Frame]:
    """Return a slice from 0 to 1 in `size` rows and columns, and the frame that leads back."""
    if described.framing is Framing.HEAD:
        return model_view(scan, index, size_px=size[0])
    whole, port, aspect = scan.voxels[index], scan.area, scan.spacing.pixel_aspect
    values = whole[port.index]
    low, high = float(values.min()), float(values.max())
    is_bytes = scan.kind is FileKind.PICTURE and 0 <= low <= high <= 255
    if is_bytes and described.framing is not Framing.WHOLE:
        low, high = 0, 255
    picture = scaled(values, (low, high if high > low else low + 1))
    if described.framing is Framing.WHOLE:
        image, frame = _padded(picture, size, aspect)
    else:
        image, frame = _resized(picture, size, aspect, described)
    top, left = frame.top + port.top, frame.left + port.left
    return image, replace(frame, top=top, left=left, slice_shape=whole.shape)


def pooled(values: Picture, sides: tuple[int, ...]) -> Picture:
    """Resize the leading axes by adaptive average pooling, which torch calls `area`."""
    for axis, side in enumerate(sides):
        rows, edges = np.moveaxis(values, axis, 0), np.arange(side + 1) * values.shape[axis] / side
        means = [rows[math.floor(a) : math.ceil(b)].mean(axis=0) for a, b in pairwise(edges)]
        values = np.stack(means, axis)
    return values


def _padded(picture: Picture, size: tuple[int, ...], aspect: float) -> tuple[Picture, Frame]:
    (rows, cols), proportion = picture.shape, size[1] / size[0]
    side = max(cols, rows * aspect * proportion)
    height, width = round(side / proportion / aspect), round(side)
    frame = Frame((rows - height) // 2, (cols - width) // 2, height, width, (rows, cols))
    return frame.cut(picture, *size), frame


def _resized(
    picture: Picture, size: tuple[int, ...], aspect: float, described: Description
) -> tuple[Picture, Frame]:
    """Resize first, and then pad or crop, since the libraries do it in that order."""
    extent, wanted = np.multiply(picture.shape, (aspect, 1)), np.array(size)
    new, start = wanted, np.zeros(2)
    if described.framing is Framing.LETTERBOX:
        new = (extent * (wanted / extent).min()).round().clip(1)
        start = -((wanted - new) // 2)
    elif described.framing is Framing.CENTRE:
        new = np.floor(extent * (np.round(wanted / described.crop) / extent).max() + 1e-6)
        start = np.round((new - wanted) / 2)
    (rows, cols), (top, left) = new.astype(int).tolist(), start.astype(int).tolist()
    if described.interpolation is Interpolation.LINEAR:
        resized = np.asarray(cv2.resize(picture, (cols, rows)), np.float32)
    elif described.interpolation is Interpolation.AREA:
        resized = pooled(picture, (rows, cols))
    else:
        method = IN_PILLOW[described.interpolation]
        resized = np.asarray(Image.fromarray(picture).resize((cols, rows), method)).clip(0, 1)
    window = Frame(top, left, size[0], size[1], (rows, cols))
    image = window.cut(resized - np.float32(LETTERBOX_GREY), *size) + np.float32(LETTERBOX_GREY)
    in_slice = (np.array([start, wanted]) * picture.shape / new).round().astype(int)
    (top, left), (height, width) = in_slice.tolist()
    return image, Frame(top, left, height, width, picture.shape)
