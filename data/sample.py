"""The built-in sample: a sagittal T1 slice without a tumour, which matplotlib ships."""

import io

import numpy as np
from PIL import Image

from data.files import InputFile


def built_in_sample() -> InputFile:
    from matplotlib import cbook  # slow to import, and most runs never need it

    with cbook.get_sample_data("s1045.ima.gz") as file:
        pixels = np.frombuffer(file.read(), ">u2").reshape(256, 256)
    png = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint16)).save(png, "PNG")
    return InputFile.from_bytes("Built-in sample", png.getvalue())
