"""Damaged files give a scan that can be analysed and stored, or an error that names them.

CANDIDSCAN_FUZZ_ROUNDS makes the search longer.
"""

import gzip
import json
import os
import random
from dataclasses import asdict

import nibabel
import numpy as np
import pytest
from pydicom.datadict import dictionary_VR, tag_for_keyword

from candidscan.data.facts import SeriesFacts
from candidscan.data.scan import Scan
from candidscan.inference.measure.lesions import measure_lesions
from candidscan.inference.networks.normalize import model_view
from candidscan.pages.widgets.viewer_data import series_data
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.scans import ScanStore
from tests.builders import (
    dicom_bytes,
    dicom_datasets,
    dicom_files,
    enhanced,
    files_of,
    noise,
    picture_bytes,
    readings,
    zip_bytes,
)

ROUNDS = int(os.environ.get("CANDIDSCAN_FUZZ_ROUNDS", "25"))
KEYWORDS = (
    *("PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient", "SliceThickness"),
    *("SpacingBetweenSlices", "RescaleSlope", "RescaleIntercept", "NumberOfFrames", "Rows"),
    *("Columns", "BitsAllocated", "BitsStored", "SamplesPerPixel", "PhotometricInterpretation"),
    *("InstanceNumber", "SeriesNumber", "EchoTime", "PatientAge", "PatientBirthDate", "StudyDate"),
    *("ImageType", "Modality", "Manufacturer", "ScanningSequence", "SeriesDescription"),
    *("SeriesInstanceUID", "PatientName", "AcquisitionNumber", "PixelAspectRatio"),
)
VALUES = (
    *(
        b"",
        b"0 ",
        b"-1",
        b"nan ",
        b"inf ",
        b"1e308 ",
        b"1e-320",
        b"1e30",
        b"abc ",
        b"1,5 ",
        b"\\\\",
    ),
    *(b"0\\0 ", b"1\\2\\3 ", b"nan\\1\\1 ", b"1e308\\1e308 ", b"1e-30\\1e30", b"0\\0\\0\\0\\0\\0 "),
    *(b"1\\0\\0\\1\\0\\0 ", b"1e308\\0\\1e308 ", b"\xff\xfe", b"\0\0", b"999Y", b"MOSAIC", b"RGB "),
)


def datasets_of(volume):
    """With fixed UIDs, so that a seed always damages the same bytes."""
    datasets = dicom_datasets(volume, SeriesInstanceUID="1.2.3")
    for number, dataset in enumerate(datasets):
        dataset.SOPInstanceUID = f"1.2.3.{number}"
    return datasets


def seeds():
    volume = noise(3, 12, 12)
    nifti = nibabel.Nifti1Image(volume, np.diag([1, 1, 5, 1])).to_bytes()
    return {
        "dicom": files_of(datasets_of(volume)),
        "enhanced": {"a": dicom_bytes(enhanced(datasets_of(volume)))},
        "nifti": {"a.nii": nifti},
        "gzip": {"a.nii.gz": gzip.compress(nifti, mtime=0)},
        "zip": {"a.zip": zip_bytes(files_of(datasets_of(volume)))},
        **{
            kind: {"a": picture_bytes(volume[0].astype(np.uint8), kind)}
            for kind in ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
        },
    }


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(content) if rng.random() < 0.5 else min(len(content), 360))
        patch = rng.choice(
            [rng.randbytes(1), b"\xff" * 4, bytes(4), b"\x7f\x80\0\0", b"\0\0\x80\x7f", b"\x7f"]
        )
        content[at : at + len(patch)] = patch
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.1 else content)


def with_odd_tags(rng):
    datasets = datasets_of(noise(rng.choice([1, 3]), 12, 12))
    for keyword in rng.sample(KEYWORDS, rng.choice([1, 2])):
        tag, value = tag_for_keyword(keyword), rng.choice(VALUES)
        for dataset in datasets[: rng.choice([1, 3])]:
            # As bytes, since pydicom would refuse to write these values.
            dataset.add_new(tag, "OB", value)
    files = files_of(datasets)
    for keyword in KEYWORDS:
        tag = tag_for_keyword(keyword)
        head = (tag >> 16).to_bytes(2, "little") + (tag & 0xFFFF).to_bytes(2, "little")
        for name, content in files.items():
            if (at := content.find(head + b"OB\0\0")) >= 0:
                own = head + dictionary_VR(tag).encode() + content[at + 8 : at + 10]
                files[name] = content[:at] + own + content[at + 12 :]
    return files


@pytest.fixture(scope="module")
def use(pipeline, tmp_path_factory):
    store = ScanStore(ScanFiles(tmp_path_factory.mktemp("scans")))
    analysis = pipeline.analyze(next(iter(readings(seeds()["PNG"])))).analysis

    def all_but_the_networks(files):
        found = readings(files)
        scans = [each for each in found if isinstance(each, Scan)]
        for scan in (scan for scan in scans if scan.voxels.size < 10**6):
            assert np.isfinite(model_view(scan, 0, size_px=16)[0]).all()
            lesions = measure_lesions(scan, np.ones(scan.voxels.shape, np.int32), {1: 1.0})
            window = store.add("one", scan).window
            shown = series_data(store.load("one"), analysis, None, window)
            json.dumps(
                [asdict(SeriesFacts.of(scan)), lesions[0].model_dump(), shown], allow_nan=False
            )
        return len(found) - len(scans)

    return all_but_the_networks


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*seeds(), "tags"])
def test_a_damaged_file_is_read_or_refused(use, kind):
    refused = []
    for seed in range(ROUNDS * (5 if kind == "tags" else 1)):
        rng = random.Random(seed)
        files = with_odd_tags(rng) if kind == "tags" else seeds()[kind]
        if kind != "tags":
            name = rng.choice(list(files))
            files[name] = damaged(files[name], rng)
        refused.append(use(files))
    assert any(refused)


@pytest.mark.parametrize("spacing", [(1e308, 1e308), (1e-300, 1), (1, 1e9)])
def test_an_impossible_pixel_spacing_counts_as_none(spacing):
    (scan,) = readings(dicom_files(noise(3, 12, 12), spacing=spacing))
    assert (scan.grid, scan.spacing.in_plane) == (None, None)
