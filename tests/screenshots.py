"""Slices as people really send them: inside a viewer's window, with text and drawn marks."""

from dataclasses import dataclass

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

PLANTED = ["MUSTERMANN^Erika", "MRN 48213377", "DOB 03.11.1947 F", "St Elsewhere Hospital"]
THEMES = {
    "light": {"size": (1440, 900), "panel": (238, 238, 238), "bar": (40, 90, 170), "ink": "black"},
    "dark": {"size": (1920, 1080), "panel": (43, 45, 48), "bar": (25, 25, 28), "ink": "white"},
    "phone": {"size": (750, 1624), "panel": (255, 255, 255), "bar": (0, 120, 100), "ink": "black"},
    "black": {"size": (1280, 800), "panel": (0, 0, 0), "bar": (0, 0, 0), "ink": "yellow"},
}


def font(size_px, family="DejaVu Sans"):
    return ImageFont.truetype(font_manager.findfont(family), size_px)


def grey_picture(values):
    return Image.fromarray(np.uint8(np.clip(values / np.percentile(values, 99.9), 0, 1) * 255))


def text_cover(shape, corner, size_px, lines=PLANTED, family="DejaVu Sans"):
    """From 0 to 1 where the text is."""
    cover = Image.new("L", shape[::-1])
    text = "\n".join(lines)
    ImageDraw.Draw(cover).multiline_text(corner, text, 255, font(size_px, family), spacing=4)
    return np.asarray(cover) / 255


@dataclass
class Screenshot:
    picture: Image.Image
    place: tuple
    """Where the slice is, as an index into the picture's array."""
    text: np.ndarray


def screenshot(picture, theme, side_px=560):
    style = THEMES[theme]
    width, height = style["size"]
    shot, text = Image.new("RGB", style["size"], style["panel"]), Image.new("L", style["size"])
    draw = ImageDraw.Draw(shot)

    def write(corner, lines, size_px, colour):
        for target, fill in ((draw, colour), (ImageDraw.Draw(text), 255)):
            target.multiline_text(corner, "\n".join(lines), fill, font(size_px))

    draw.rectangle((0, 0, width, 44), style["bar"])
    write((12, 10), ["Viewer - " + " - ".join(PLANTED[:2])], 18, "white")
    for index in range(8):
        draw.rounded_rectangle((12 + 44 * index, 54, 44 + 44 * index, 86), 5, (150, 160, 170))
    left, top = (width - side_px) // 2 + 17, (height - side_px) // 2 + 23
    draw.rectangle((left - 70, top - 40, left + side_px + 50, top + side_px + 40), "black")
    shot.paste(picture.resize((side_px, side_px), Image.Resampling.BICUBIC), (left, top))
    write((left - 64, top - 36), PLANTED, 13, "white" if theme != "black" else "yellow")
    write((left + side_px - 50, top + side_px), ["W 1200 L 600", "TR 500 TE 12"], 13, "white")
    write((12, 100), PLANTED * 2, 15, style["ink"])
    if theme != "phone":
        for index in range(3):
            shot.paste(picture.resize((110, 110)), (20, 330 + 125 * index))
    place = np.s_[top : top + side_px, left : left + side_px]
    return Screenshot(shot, place, np.asarray(text) > 127)


def annotated(picture, target, colour, angle):
    """An arrow that points at `target` (x, y), and a caliper on its other side."""
    picture = picture.convert("RGB")
    draw, size = ImageDraw.Draw(picture), picture.width
    along = np.array([np.cos(angle), np.sin(angle)]) * size
    across = np.array([-along[1], along[0]])

    def points(*steps):
        return [tuple(target + a * along + b * across) for a, b in steps]

    draw.line(points((0.04, 0), (0.2, 0)), colour, max(2, size // 100))
    draw.polygon(points((0, 0), (0.05, 0.022), (0.05, -0.022)), colour)
    for line in ([(-0.05, 0), (-0.2, 0)], *([(a, -0.015), (a, 0.015)] for a in (-0.05, -0.2))):
        draw.line(points(*line), colour, max(1, size // 250))
    draw.text(points((-0.2, 0.03))[0], "34.2 mm", colour, font(size // 32))
    return picture
