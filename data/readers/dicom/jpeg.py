"""What pydicom leaves undone for JPEG pixel data: a check of its size, and 12-bit decoding.

`is_available` and `decode_frame` make this module a pydicom decoder plugin. GDCM reads 12-bit lossy
JPEG, but pydicom does not ask it to.
"""

import struct

import gdcm
from pydicom import Dataset
from pydicom.encaps import generate_fragments
from pydicom.pixels.decoders.base import DecodeRunner

from candidscan.data.errors import UnreadableError

JPEG_START, JPEG_2000_SIZE = b"\xff\xd8\xff", b"\xff\x4f\xff\x51"
# Start-of-frame markers: ITU-T T.81 table B.1, and JPEG-LS.
FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}


def check_codestreams(source: str, dataset: Dataset) -> None:
    """Raises UnreadableError if a JPEG of any family is larger than Rows and Columns say."""
    if "JPEG" not in dataset.file_meta.TransferSyntaxUID.name:
        return
    for fragment in generate_fragments(dataset.PixelData):
        if _pixels(fragment) > dataset.Rows * dataset.Columns:
            cause = "its compressed image is larger than its Rows and Columns say"
            raise UnreadableError(source, cause)


def _pixels(fragment: bytes) -> int:
    """Return the number of pixels that a fragment's header claims, or 0 if it starts no image."""
    if fragment.startswith(JPEG_START):
        at = 2
        while at + 9 <= len(fragment) and fragment[at] == 0xFF:
            marker, length, _, rows, cols = struct.unpack_from(">BHBHH", fragment, at + 1)
            if marker in FRAME_MARKERS:
                return int(rows * cols)
            at += 1 if marker == 0xFF else 2 + length
    elif (at := fragment.find(JPEG_2000_SIZE, 0, 4096)) == 0 or (at > 0 and fragment[4:6] == b"jP"):
        right, bottom, left, top = struct.unpack_from(">4I", fragment, at + 8)
        return int((right - left) * (bottom - top))
    return 0


def is_available(_syntax: str) -> bool:
    return True


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    if runner.samples_per_pixel != 1 or runner.bits_allocated != 16:
        raise ValueError("not a 12-bit grey image")
    fragment = gdcm.Fragment()
    fragment.SetByteStringValue(encoded)
    fragments = gdcm.SequenceOfFragments.New()
    fragments.AddFragment(fragment)
    pixel_data = gdcm.DataElement(gdcm.Tag(0x7FE0, 0x0010))
    pixel_data.SetValue(fragments.__ref__())
    image = gdcm.Image()
    image.SetNumberOfDimensions(2)
    image.SetDimensions((runner.columns, runner.rows, 1))
    image.SetDataElement(pixel_data)
    grey = gdcm.PhotometricInterpretation.MONOCHROME2
    image.SetPhotometricInterpretation(gdcm.PhotometricInterpretation(grey))
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGExtendedProcess2_4))
    image.SetPixelFormat(gdcm.PixelFormat(1, 16, 12, 11, runner.pixel_representation))
    return bytes(image.GetBuffer().encode("utf-8", "surrogateescape"))  # SWIG gives a str
