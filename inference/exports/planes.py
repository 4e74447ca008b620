"""Drawing a key image in up to three planes, with its outlines, calipers and a scale bar."""

import io
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.geometry import edge_letters
from candidscan.data.scan import Scan, reformats
from candidscan.data.window import reading_window
from candidscan.inference.measure.diameters import (
    chord_length_mm,
    longest_chord,
    main_piece,
    perpendicular_chord,
)
from candidscan.inference.product import NAME
from candidscan.inference.wording import AUTOMATIC

# More than any export shows. matplotlib takes some 50 bytes for each pixel.
LONGEST_DRAWN_PX = 2000
EDGES = ((0.5, 0.975), (0.97, 0.5), (0.5, 0.025), (0.03, 0.5))
SQUARE_INCHES, LINE_INCHES, LETTERS_IN_A_LINE = 4, 0.11, 78
CALIPER_COLOUR, DOUBTFUL_COLOUR = "#56d0ff", "#ff7bd5"
SCALE_BARS_MM = (50, 20, 10, 5, 1)
DOTS_PER_INCH = 220
TEXT: dict[str, Any] = {
    "fontsize": 7,
    "color": "white",
    "va": "center",
    "path_effects": [patheffects.withStroke(linewidth=1.5, foreground="black")],
}


@dataclass(frozen=True, eq=False)
class KeyImage:
    """One series through one point, with its outlines. Arrays lie on its displayed grid."""

    title: str
    scan: Scan
    outlines: Mapping[str, NDArray[np.bool_]]
    """By colour."""
    voxel: tuple[int, ...]
    """The slice, row and column that every plane passes through."""
    measured: NDArray[np.bool_] | None = None
    """The lesion that gets calipers."""
    has_scale: bool = True
    doubtful: NDArray[np.bool_] | None = None
    """Boxes around the doubtful marks, which are drawn dashed."""


@dataclass(frozen=True, eq=False)
class Section:
    """One plane, with its pixels' height and width in millimetres, or in pixels without a scale."""

    name: str
    turn: NDArray[np.int64]
    steps: tuple[float, float]
    letters: list[str]

    @property
    def is_acquired(self) -> bool:
        return bool(self.turn[0, 0] == 0)

    def cut(self, volume: NDArray[Any], image: KeyImage) -> NDArray[Any]:
        axes, signs = self.turn.T
        section = volume.transpose(axes)[image.voxel[axes[0]], :: signs[1], :: signs[2]]
        return np.asarray(section[image.scan.area.index] if self.is_acquired else section)


def sections(scan: Scan) -> Iterator[Section]:
    """Yield the plane of the scan, then the two others where it can be reformatted."""
    name, steps = str(scan.plane or "").capitalize(), scan.spacing.in_plane or (1.0, 1.0)
    yield Section(name, np.array([[0, 1], [1, 1], [2, 1]]), steps, scan.edge_letters)
    for plane, turn in reformats(scan).items():
        assert scan.grid
        _, down, across = (scan.grid.display_to_ras_mm[:3, turn[:, 0]] * turn[:, 1]).T
        steps = float(np.linalg.norm(down)), float(np.linalg.norm(across))
        yield Section(f"{plane.capitalize()}, reformatted", turn, steps, edge_letters(down, across))


def calipers(image: KeyImage, section: Section) -> list[NDArray[np.float64]]:
    """Return each caliper's ends, as (row, column) in millimetres from the section's first pixel.

    The scan's own plane gets the lesion table's two diameters, and the others their longest.
    """
    inside = None if image.measured is None else section.cut(image.measured, image)
    if inside is None or not inside.any():
        return []
    (box,) = ndimage.find_objects(inside.astype(np.uint8))
    piece = main_piece(inside[box])
    chords = [longest_chord(piece, section.steps)]
    if section.is_acquired:
        chords.append(perpendicular_chord(piece, section.steps, chords[0]))
    corner = np.multiply([edge.start for edge in box], section.steps)
    return [chord + corner for chord in chords]


def planes_png(image: KeyImage, size_inches: tuple[float, float]) -> bytes:
    """Draw the planes side by side, on black."""
    figure, planes = Figure(size_inches, facecolor="black"), list(sections(image.scan))
    window = reading_window(image.scan.voxels[:, *image.scan.area.index])
    for index, section in enumerate(planes):
        axes = figure.add_axes((index / len(planes), 0, 1 / len(planes), 1))
        _draw(axes, image, section, window, size_inches[0] / len(planes) / size_inches[1])
    return _png(figure)


def captioned_png(image: KeyImage, caption: Sequence[str]) -> bytes:
    """Draw the scan's own plane in a square, with the caption and the notice below it."""
    lines = [part for line in caption for part in textwrap.wrap(line, LETTERS_IN_A_LINE)]
    height = SQUARE_INCHES + LINE_INCHES * (len(lines) + 2)
    figure, band = Figure((SQUARE_INCHES, height), facecolor="black"), 1 - SQUARE_INCHES / height
    window = reading_window(image.scan.voxels[:, *image.scan.area.index])
    _draw(figure.add_axes((0, band, 1, 1 - band)), image, next(sections(image.scan)), window, 1)
    figure.text(0.02, band - 0.005, "\n".join(lines), color="white", fontsize=6.5, va="top")
    figure.text(0.02, 0.01, f"{NAME} · {AUTOMATIC}", color="white", fontsize=6.5, weight="bold")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DOTS_PER_INCH, metadata={"Description": AUTOMATIC})
    return content.getvalue()


def _drawable(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return the pixels, or a smaller copy where drawing them all would take too much memory."""
    scale = LONGEST_DRAWN_PX / max(pixels.shape)
    if scale >= 1:
        return pixels
    size = [math.ceil(scale * side) for side in pixels.shape[::-1]]
    return cv2.resize(np.asarray(pixels, np.float32), size, interpolation=cv2.INTER_AREA)


def _draw(
    axes: Axes, image: KeyImage, section: Section, window: tuple[float, float], aspect: float
) -> None:
    pixels, (row_mm, col_mm) = section.cut(image.scan.voxels, image), section.steps
    height, width = np.multiply(pixels.shape, section.steps)
    extent = (-col_mm / 2, width - col_mm / 2, height - row_mm / 2, -row_mm / 2)
    black, white = window
    axes.imshow(
        _drawable(pixels), "gray", vmin=black, vmax=white, extent=extent, interpolation="hanning"
    )
    outlines = [(mask, colour, "solid") for colour, mask in image.outlines.items()]
    if image.doubtful is not None:
        outlines.append((image.doubtful, DOUBTFUL_COLOUR, "dashed"))
    for mask, colour, dashes in outlines:
        inside = _drawable(section.cut(mask, image))
        if inside.any() and min(inside.shape) > 1:
            line: dict[str, Any] = {"colors": colour, "linewidths": 0.7, "linestyles": dashes}
            axes.contour(inside, [0.5], extent=extent, origin="upper", **line)
    half = max(width / aspect, height) / 2
    axes.set_xlim(width / 2 - half * aspect, width / 2 + half * aspect)
    axes.set_ylim(height / 2 + half, height / 2 - half)
    axes.set_axis_off()

    def write(x: float, y: float, text: str, align: str, **style: Any) -> None:
        axes.text(x, y, text, TEXT | style, ha=align, transform=axes.transAxes, parse_math=False)

    for edge, letter in zip(EDGES, section.letters, strict=False):
        write(*edge, letter, "center")
    write(0.015, 0.985, _place(image, section), "left", va="top", fontsize=6)
    chords = calipers(image, section)
    if chords:
        for chord in chords:
            axes.plot(*chord.T[::-1], "+-", color=CALIPER_COLOUR, linewidth=0.6, ms=4, mew=0.6)
        sizes = " × ".join(f"{round(chord_length_mm(chord), 1):.0f}" for chord in chords)
        write(0.985, 0.04, f"{sizes} mm", "right", color=CALIPER_COLOUR)
    if image.has_scale and image.scan.spacing.in_plane:
        shown_mm = 2 * half * aspect
        bar_mm = next((mm for mm in SCALE_BARS_MM if mm < shown_mm / 3), SCALE_BARS_MM[-1])
        ends = (0.03, 0.03 + bar_mm / shown_mm)
        axes.plot(ends, (0.03, 0.03), "|-w", linewidth=0.8, ms=3, transform=axes.transAxes)
        write(0.03, 0.07, f"{bar_mm} mm", "left")


def _place(image: KeyImage, section: Section) -> str:
    scan, index, lines = image.scan, image.voxel[0], [image.title, section.name]
    number = scan.image_numbers[index] if scan.image_numbers else None
    if section.is_acquired and number:
        lines.append(f"Image {number}")
    elif section.is_acquired and len(scan.voxels) > 1:
        lines.append(f"Slice {index + 1} of {len(scan.voxels)}")
    return "\n".join(filter(None, lines))
