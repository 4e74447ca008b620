"""A scan in up to three planes through its largest lesion, with calipers and a scale bar."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.geometry import edge_letters
from candidscan.data.scan import Scan, reformats
from candidscan.data.window import reading_window
from candidscan.inference.exports.overlay import EDGES, drawable
from candidscan.inference.measure.diameters import (
    chord_length_mm,
    longest_chord,
    perpendicular_chord,
)

CALIPER_COLOUR = "#56d0ff"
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
    """All arrays lie on the scan's displayed grid."""

    title: str
    scan: Scan
    outlines: Mapping[str, NDArray[np.bool_]]
    """By colour."""
    voxel: tuple[int, ...]
    """The slice, row and column that every plane passes through."""
    measured: NDArray[np.bool_] | None = None
    """The lesion that gets calipers."""
    has_scale: bool = True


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
    """The plane of the scan, then the two others where it can be reformatted."""
    name, steps = str(scan.plane or "").capitalize(), scan.spacing.in_plane or (1.0, 1.0)
    yield Section(name, np.array([[0, 1], [1, 1], [2, 1]]), steps, scan.edge_letters)
    for plane, turn in reformats(scan).items():
        assert scan.grid
        _, down, across = (scan.grid.display_to_ras_mm[:3, turn[:, 0]] * turn[:, 1]).T
        steps = float(np.linalg.norm(down)), float(np.linalg.norm(across))
        yield Section(f"{plane.capitalize()}, reformatted", turn, steps, edge_letters(down, across))


def calipers(image: KeyImage, section: Section) -> list[NDArray[np.float64]]:
    """The ends of each, as (row, column) in millimetres from the section's first pixel.

    The scan's own plane gets the lesion table's two diameters, and the others their longest.
    """
    if image.measured is None or not (inside := section.cut(image.measured, image)).any():
        return []
    (box,) = ndimage.find_objects(inside.astype(np.uint8))
    chords = [longest_chord(inside[box], section.steps)]
    if section.is_acquired:
        chords.append(perpendicular_chord(inside[box], section.steps, chords[0]))
    corner = np.multiply([edge.start for edge in box], section.steps)
    return [chord + corner for chord in chords]


def planes_png(image: KeyImage, size_inches: tuple[float, float]) -> bytes:
    """The planes side by side, on black."""
    figure, planes = Figure(size_inches, facecolor="black"), list(sections(image.scan))
    window = reading_window(image.scan.voxels[:, *image.scan.area.index])
    for index, section in enumerate(planes):
        axes = figure.add_axes((index / len(planes), 0, 1 / len(planes), 1))
        _draw(axes, image, section, window, size_inches[0] / len(planes) / size_inches[1])
    figure.savefig(content := io.BytesIO(), format="png", dpi=DOTS_PER_INCH)
    return content.getvalue()


def draw_acquired_plane(square: Axes, image: KeyImage) -> None:
    """The first of the planes, alone."""
    window = reading_window(image.scan.voxels[:, *image.scan.area.index])
    _draw(square, image, next(sections(image.scan)), window, 1)


def _draw(
    axes: Axes, image: KeyImage, section: Section, window: tuple[float, float], aspect: float
) -> None:
    pixels, (row_mm, col_mm) = section.cut(image.scan.voxels, image), section.steps
    height, width = np.multiply(pixels.shape, section.steps)
    extent = (-col_mm / 2, width - col_mm / 2, height - row_mm / 2, -row_mm / 2)
    black, white = window
    axes.imshow(
        drawable(pixels), "gray", vmin=black, vmax=white, extent=extent, interpolation="hanning"
    )
    for colour, mask in image.outlines.items():
        if (inside := drawable(section.cut(mask, image))).any() and min(inside.shape) > 1:
            axes.contour(
                inside, [0.5], colors=colour, linewidths=0.7, extent=extent, origin="upper"
            )
    half = max(width / aspect, height) / 2
    axes.set_xlim(width / 2 - half * aspect, width / 2 + half * aspect)
    axes.set_ylim(height / 2 + half, height / 2 - half)
    axes.set_axis_off()

    def write(x: float, y: float, text: str, align: str, **style: Any) -> None:
        axes.text(x, y, text, TEXT | style, ha=align, transform=axes.transAxes, parse_math=False)

    for edge, letter in zip(EDGES, section.letters, strict=False):
        write(*edge, letter, "center")
    write(0.015, 0.985, _place(image, section), "left", va="top", fontsize=6)
    if chords := calipers(image, section):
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
    if section.is_acquired and (number := scan.image_numbers and scan.image_numbers[index]):
        lines.append(f"Image {number}")
    elif section.is_acquired and len(scan.voxels) > 1:
        lines.append(f"Slice {index + 1} of {len(scan.voxels)}")
    return "\n".join(filter(None, lines))
