"""A deflated file costs the memory of what is needed from it, not of what it inflates to."""

import io
import tracemalloc

import pydicom
import pytest
from pydicom import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.files import InputFile
from tests.builders import dicom_bytes, dicom_datasets, noise

MB = 2**20


def deflated(dataset):
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    return dicom_bytes(dataset)


def read(content, *, pixels):
    with header.damage_named("a"):
        return header.read_dataset(InputFile.from_bytes("a", content), pixels=pixels)


def peak_mb(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / MB
    finally:
        tracemalloc.stop()


def with_open_sequence(dataset, items):
    dataset.ReferencedImageSequence = items
    dataset["ReferencedImageSequence"].is_undefined_length = True
    return dataset


@pytest.mark.parametrize("pixels", [False, True])
def test_it_reads_as_pydicom_does(pixels):
    tags = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller^山田"}
    (dataset,) = dicom_datasets(noise(1, 1200, 1200), **tags)
    (item := Dataset()).CodeMeaning = "Schädel"
    content = deflated(with_open_sequence(dataset, [item]))
    ours = read(content, pixels=pixels)
    theirs = pydicom.dcmread(io.BytesIO(content), stop_before_pixels=not pixels)
    assert (list(ours), ours.file_meta) == (list(theirs), theirs.file_meta)


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize("tag", [0x00111001, 0x00282000, 0xFFFCFFFC])
def test_bulk_that_nothing_needs_is_passed_over(tag, pixels):
    (dataset,) = dicom_datasets(noise(1, 16, 16))
    dataset.add_new(tag, "OB", bytes(24 * MB))
    content = deflated(dataset)
    assert peak_mb(lambda: read(content, pixels=pixels)) < 8
    found = read(content, pixels=pixels)
    assert (found.Rows, found.get("PixelData")) == (16, dataset.PixelData if pixels else None)


@pytest.mark.parametrize("is_open", [False, True])
def test_bulk_within_a_sequence_is_refused_before_it_is_held(is_open):
    (dataset,), item = dicom_datasets(noise(1, 16, 16)), Dataset()
    item.ICCProfile = bytes(24 * MB)
    with_open_sequence(dataset, [item])["ReferencedImageSequence"].is_undefined_length = is_open
    content = deflated(dataset)

    def refuse():
        with pytest.raises(UnreadableError, match="its header inflates"):
            read(content, pixels=False)

    assert peak_mb(refuse) < 8


def test_a_stream_that_is_cut_short_is_damaged():
    content = deflated(dicom_datasets(noise(1, 64, 64))[0])
    with pytest.raises(UnreadableError, match="cut short"):
        read(content[:-2000], pixels=True)
