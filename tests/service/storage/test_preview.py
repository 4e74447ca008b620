import numpy as np
import pytest

from candidscan.data.deidentify.blackout import isolated
from candidscan.inference.analysis import Verdict
from candidscan.inference.supplied import Supplied
from candidscan.service.intake.receiving import Intake
from candidscan.service.storage import scans
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.scans import ScanStore
from tests.builders import GUEST, dicom_files, noise, only_scan, open_site, plain_scan, redo


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "PREVIEW_VOXELS", 500)
    return ScanStore(ScanFiles(tmp_path))


@pytest.mark.parametrize(
    "orientation", [(1, 0, 0, 0, 1, 0), (0, 0, 1, 0, -1, 0), (0, -0.8, 0.6, -1, 0, 0)]
)
def test_each_voxel_of_a_preview_lies_where_it_lay_in_the_scan(store, orientation):
    numbered = np.arange(1, 1 + 17 * 22 * 29, dtype=np.uint16).reshape(17, 22, 29)
    scan = isolated(only_scan(dicom_files(numbered, orientation=orientation, spacing=(1, 2))))
    assert store.add_refused("one", scan, scan).preview
    kept = store.load("one")
    assert 100 < kept.voxels.size <= 500
    for index in np.ndindex(kept.voxels.shape):
        (source,) = np.argwhere(scan.voxels == kept.voxels[index])
        assert kept.grid.display_to_ras_mm @ [*index, 1] == pytest.approx(
            scan.grid.display_to_ras_mm @ [*source, 1]
        )
    steps_mm = np.linalg.norm(kept.grid.display_to_ras_mm[:3, :3], axis=0)
    assert steps_mm == pytest.approx([kept.spacing.between_slices, *kept.spacing.in_plane])
    assert len(kept.image_numbers) == len(kept.voxels)


def test_a_pictures_preview_keeps_its_supplied_width_and_a_small_one_stays_whole(store):
    supplied, picture = Supplied(pixel_mm=0.5), isolated(plain_scan(np.ones((1, 60, 60))))
    store.add_refused("large", picture, supplied.applied_to(picture))
    kept = supplied.applied_to(store.load("large"))
    assert (kept.voxels.shape, kept.spacing.between_cols) == ((1, 20, 20), 1.5)
    small = plain_scan(np.ones((1, 20, 25)))
    assert not store.add_refused("small", small, small).preview
    assert store.voxels("small").shape == (1, 20, 25)


@pytest.mark.usefixtures("store")
def test_a_refused_volume_is_kept_as_a_preview_and_never_analysed_again(pipeline, tmp_path):
    site = open_site(pipeline, tmp_path / "home")
    stored = Intake(site.analyses, GUEST).add(only_scan(dicom_files(noise(9, 100, 100))))
    assert stored.analysis.verdict is Verdict.REFUSED
    assert site.scans.files.path(stored.scan_id, "voxels.npy").stat().st_size < 1000
    again = redo(site, stored, after_treatment=True).analysis
    assert again.supplied.after_treatment
    assert again.model_copy(update={"supplied": Supplied()}) == stored.analysis
    assert (again.facts.slices, again.facts.rows) == (9, 100)
