"""Files and scans made up for tests."""

import io
import zipfile
from copy import deepcopy
from functools import cache

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import EnhancedMRImageStorage, MRImageStorage, generate_uid
from scipy import ndimage

from candidscan.data.facts import SeriesFacts
from candidscan.data.geometry import Spacing
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import read_files
from candidscan.data.sample import built_in_sample, sample_pixels
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import FileKind, Label
from candidscan.inference.analysis import Result
from candidscan.inference.measure.lesions import TOUCHING, measure_lesions
from candidscan.pages.site import Site
from candidscan.service.accounts.user import User
from candidscan.service.intake.receiving import Intake
from candidscan.service.storage.tables import Cause
from candidscan.service.vocabulary import Role

AXIAL = (1, 0, 0, 0, 1, 0)
GUEST, STRANGER = User("guest", Role.GUEST), User("stranger", Role.GUEST)
PASSWORD = "a long enough password"


def dicom_datasets(volume, *, orientation=AXIAL, spacing=(1, 1), step=5, **tags):
    """One dataset for each slice of a (slice, row, column) array."""
    normal = np.cross(orientation[:3], orientation[3:])
    shared = {
        "SOPClassUID": MRImageStorage,
        "StudyInstanceUID": "1.2.826.0.1.3680043.8.498.1",
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": "1.2.826.0.1.3680043.8.498.2",
        "Modality": "MR",
        "ImageOrientationPatient": [round(float(value), 8) for value in orientation],
        "PixelSpacing": list(spacing),
    }
    datasets = []
    for index, pixels in enumerate(volume):
        dataset = Dataset()
        position = np.array([-20, 30, 7]) + index * step * normal
        dataset.ImagePositionPatient = position.round(5).tolist()
        dataset.InstanceNumber = 100 + index
        dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 8 * pixels.itemsize)
        dataset.update(shared | tags)
        datasets.append(dataset)
    return datasets


def with_raw(datasets, keyword, vr, text):
    """With a value that pydicom would refuse to set."""
    value = text.encode() + b" " * (len(text.encode()) % 2)
    for dataset in datasets:
        dataset.set_original_encoding(False, True, "iso8859")  # or writing would parse it
        dataset[keyword] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)
    return datasets


def dicom_bytes(dataset):
    dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def dicom_files(volume, **options):
    datasets = dicom_datasets(volume, **options)
    return {f"IM{index}": dicom_bytes(dataset) for index, dataset in enumerate(datasets)}


def files_of(datasets):
    return {str(index): dicom_bytes(dataset) for index, dataset in enumerate(datasets)}


def enhanced(datasets):
    """Single slices as the frames of one enhanced MR file."""

    def item(**tags):
        dataset = Dataset()
        dataset.update(tags)
        return [dataset]

    whole = deepcopy(datasets[0])
    whole.set_pixel_data(np.stack([each.pixel_array for each in datasets]), "MONOCHROME2", 16)
    whole.SOPClassUID = EnhancedMRImageStorage
    whole.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=each.ImagePositionPatient),
            PlaneOrientationSequence=item(ImageOrientationPatient=each.ImageOrientationPatient),
            PixelMeasuresSequence=item(PixelSpacing=each.PixelSpacing),
        )[0]
        for each in datasets
    ]
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing
    return whole


def picture_bytes(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def zip_bytes(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def readings(files):
    return list(read_files("upload", [InputFile.from_bytes(*item) for item in files.items()]))


def only_scan(files):
    (scan,) = readings(files)
    assert isinstance(scan, Scan), scan
    return scan


def sample_png():
    return built_in_sample().open().read()


def sample_scan():
    return only_scan({"sample.png": sample_png()})


def plain_scan(voxels, spacing=(), **fields):
    voxels = np.asarray(voxels, np.float32)
    return Scan(
        "made up", FileKind.PICTURE, voxels, Intensities.of(voxels), Spacing(*spacing), **fields
    )


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(1, 250, shape).astype(dtype)


def open_site(pipeline, home, url=None, key=None):
    home.mkdir(exist_ok=True)
    return Site(
        pipeline,
        database_url=url or f"sqlite:///{home}/candidscan.db",
        scan_folder=home / "scans",
        key=key,
    )


def make_admin(site):
    return site.accounts.join(site.accounts.new_setup_token(), "admin", PASSWORD)


def add_sample(site, user=GUEST, **options):
    return with_result(site, Intake(site.analyses, user, **options).add(sample_scan()))


def redo(site, stored, **changes):
    """Corrects a series and analyses it again, as a page and a worker do between them."""
    site.analyses.correct([stored], **changes)
    return site.analyses.catch_up(stored)


def with_result(site, stored):
    """The same analysis, once its case has the result that a worker would have given it."""
    site.results.update(stored.case_id, first=Cause.FIRST)
    return stored


def head_volume(slices):
    """The built-in sample, repeated."""
    return np.stack([sample_pixels()] * slices)


def marked_result(pipeline, scan, mask):
    """A result as the pipeline would give it had the model outlined `mask`."""
    regions, count = ndimage.label(mask, TOUCHING)
    lesions = measure_lesions(scan, regions, dict.fromkeys(range(1, count + 1), 0.9))
    answer = {
        "facts": SeriesFacts.of(scan),
        "finding": bool(lesions),
        "label": Label.TUMOUR if lesions else Label.NONE,
        "lesions": lesions,
    }
    analysis = _sample_analysis(pipeline).model_copy(update=answer)
    return Result(analysis, scan, mask.astype(np.uint8) * 255)


@cache
def _sample_analysis(pipeline):
    return pipeline.analyze(sample_scan()).analysis
