"""Each of these files would take gigabytes if it were decoded, so a pass shows that it was not."""

import gzip
import io
import struct
import zipfile
import zlib

import nibabel
import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian, JPEG2000Lossless

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_FILES, MAX_UPLOAD_SERIES, DecodedSize
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import survey_upload
from tests.builders import (
    dicom_bytes,
    dicom_datasets,
    dicom_files,
    enhanced,
    files_of,
    noise,
    only_scan,
    picture_bytes,
    readings,
    zip_bytes,
)


def png_claiming(side_px):
    png = bytearray(picture_bytes(noise(4, 4, dtype=np.uint8)))
    png[16:24] = struct.pack(">II", side_px, side_px)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def zip_claiming(size):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("zeros", b"\0")
        archive.infolist()[0].file_size = size
    return content.getvalue()


def dicom_claiming(frames):
    return dicom_bytes(dicom_datasets(noise(1, 512, 512), NumberOfFrames=frames)[0])


def nifti_claiming(*shape, dtype=np.uint8):
    (head := nibabel.Nifti1Header()).set_data_shape(shape)
    head.set_data_dtype(dtype)
    return gzip.compress(head.binaryblock + bytes(100))


def tiff_with_tiles(side_px):
    """Pillow writes no tiles, so two private tags are renumbered to TileWidth and TileLength."""
    tiff = picture_bytes(
        noise(4, 4, dtype=np.uint8), "TIFF", tiffinfo=dict.fromkeys((65000, 65001), side_px)
    )
    return tiff.replace(b"\xe8\xfd", b"\x42\x01").replace(b"\xe9\xfd", b"\x43\x01")


def jpeg_2000_claiming(side_px):
    (dataset,) = dicom_datasets(noise(1, 64, 64))
    dataset.compress(JPEG2000Lossless)
    size = struct.pack(">II", 64, 64)
    return dicom_bytes(dataset).replace(size, struct.pack(">II", side_px, side_px))


TOO_LARGE = {
    "huge.png": (lambda: png_claiming(30_000), "64 million pixels"),
    "large.png": (lambda: png_claiming(10_000), "64 million pixels"),
    "bomb.zip": (lambda: zip_claiming(6 * 10**9), "more than 2 GB"),
    "many.zip": (lambda: zip_bytes(dict.fromkeys(map(str, range(MAX_FILES + 1)), b"")), "20,000"),
    "long.dcm": (lambda: dicom_claiming(9000), "600 million voxels"),
    "long.nii": (lambda: nifti_claiming(512, 512, 512, 20), "600 million voxels"),
    "wide.nii.gz": (lambda: nifti_claiming(1000, 1000, 599, dtype=np.float64), "to 4.8 GB"),
    "hollow.nii.gz": (lambda: nifti_claiming(1000, 1000, 599), "cut short"),
    "thin.nii.gz": (lambda: nifti_claiming(64, 64, 30_000), "30,000 slices"),
    "strip.png": (lambda: picture_bytes(np.zeros((2, 50_000), np.uint8)), "12,000 on a side"),
    "tile.tif": (lambda: tiff_with_tiles(2**15), "64 million"),
    "frames.dcm": (
        lambda: dicom_bytes(dicom_datasets(noise(1, 2, 2), NumberOfFrames=10**7)[0]),
        "100,000 images",
    ),
    "codestream.dcm": (lambda: jpeg_2000_claiming(40_000), "larger than its Rows"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_file_past_a_limit_is_refused_by_name(name):
    make, limit = TOO_LARGE[name]
    (error,) = readings({name: make()})
    assert (error.source, limit in error.cause) == (name, True)


def test_a_deflated_file_is_measured_before_it_is_inflated(monkeypatch):
    monkeypatch.setattr("candidscan.data.readers.dicom.deflated.MAX_INFLATED_BYTES", 1 << 20)
    (dataset,) = dicom_datasets(np.zeros((1, 1024, 1024), np.uint16))
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    (error,) = readings({"flat.dcm": dicom_bytes(dataset)})
    assert error.cause == "it inflates to more than 1 MB"


def surveyed(files, **options):
    return survey_upload(
        "upload", [InputFile.from_bytes(*item) for item in files.items()], **options
    )


def test_an_uploads_size_is_known_from_its_headers():
    volume = nibabel.Nifti1Image(noise(4, 5, 6, 2), np.eye(4)).to_bytes()
    others = {
        "a.nii": volume,
        "a.png": picture_bytes(noise(7, 8)),
        "b.nii": nifti_claiming(900, 900, 9),
    }
    upload = surveyed(dicom_files(noise(3, 10, 10)) | others)
    assert upload.size == DecodedSize(3, 3 + 12 + 1, 300 + 240 + 56, 300)
    assert sum(isinstance(each, UnreadableError) for each in upload.read()) == 1


@pytest.mark.parametrize(
    ("content", "words", "files_seen"),
    [(png_claiming(4), "500 series", MAX_UPLOAD_SERIES + 1), (png_claiming(8000), "2 billion", 32)],
    ids=["tiny", "huge"],
)
def test_the_survey_of_an_upload_stops_at_a_limit(content, words, files_seen):
    seen, pictures = [], zip_bytes({f"{number}.png": content for number in range(600)})
    with pytest.raises(UnreadableError, match=words):
        surveyed({"a.zip": pictures}, on_file=lambda: seen.append(1))
    assert len(seen) == files_seen


def test_series_that_hide_in_one_file_count_too(monkeypatch):
    monkeypatch.setattr("candidscan.data.limits.MAX_UPLOAD_SERIES", 2)
    frames = [dicom_datasets(noise(1, 4, 4), spacing=(mm, mm))[0] for mm in (1, 2, 3)]
    with pytest.raises(UnreadableError, match="2 series"):
        list(surveyed(files_of([enhanced(frames)])).read())


def test_a_large_member_of_a_zip_is_read_as_it_is_inflated(monkeypatch):
    monkeypatch.setattr("candidscan.data.readers.files.LARGE_MEMBER_BYTES", 64)
    volume = noise(1, 90, 90)
    nifti = nibabel.Nifti1Image(volume.T, np.diag([-1, -1, 1, 1])).to_bytes()
    for content in (dicom_files(volume)["IM0"], nifti, picture_bytes(volume[0], "TIFF")):
        assert np.array_equal(only_scan({"a.zip": zip_bytes({"b": content})}).voxels, volume)
