"""Orthanc as a fixture: `from tests.orthanc import orthanc  # noqa: F401`."""

import io

import pydicom
import pytest

from candidscan.experiments.benchmark.orthanc import INSTALLED, NOT_INSTALLED, running_orthanc
from tests.builders import dicom_bytes

needs_orthanc = pytest.mark.skipif(not INSTALLED, reason=NOT_INSTALLED)


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    """One for a module's tests. It takes C-STORE from the AE title CANDIDSCAN on this machine."""
    if not INSTALLED:
        pytest.skip(NOT_INSTALLED)
    with running_orthanc(tmp_path_factory.mktemp("orthanc"), ["CANDIDSCAN"]) as running:
        yield running


def upload(pacs, datasets):
    """Gives Orthanc's ID of their study."""
    return [pacs.upload(dicom_bytes(dataset)) for dataset in datasets][-1]


def filed_under(pacs, study):
    return [pydicom.dcmread(io.BytesIO(pacs.download(each))) for each in pacs.instances(study)]
