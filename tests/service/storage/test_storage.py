import numpy as np
import pytest

from candidscan.data.facts import SeriesFacts
from candidscan.data.vocabulary import Sequence
from candidscan.review.reports.filing import Claim
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.scans import ScanStore
from candidscan.service.vocabulary import ReportKind
from tests.builders import (
    GUEST,
    add_sample,
    dicom_files,
    noise,
    only_scan,
    open_site,
    redo,
)


def test_analyses_and_reports_survive_a_restart(site, pipeline, tmp_path, database_url):
    stored = add_sample(site)
    site.reports.file_on_series(
        GUEST, stored, Claim(kind=ReportKind.POOR_OUTLINE, comment="too wide")
    )
    restarted = open_site(pipeline, tmp_path / "home", database_url)
    (again,) = restarted.cases.get(GUEST, stored.case_id).series
    assert again.analysis == stored.analysis
    assert restarted.reports.on_case(again.case_id)[0].comment == "too wide"
    assert restarted.analyses.cards_of(again.analysis) == list(pipeline.cards)


@pytest.mark.parametrize("slope", [1, -1, 0.3, 1000])
def test_a_stored_scan_comes_back_unchanged(tmp_path, slope):
    tags = {"RescaleSlope": slope, "RescaleIntercept": 0, "orientation": (0, 0, 1, 0, -1, 0)}
    scan = only_scan(dicom_files(noise(3, 5, 7), **tags))
    store = ScanStore(ScanFiles(tmp_path))
    store.add("one", scan)
    loaded = store.load("one")
    assert np.array_equal(loaded.to_source(loaded.voxels), scan.to_source(scan.voxels))
    assert (SeriesFacts.of(loaded), loaded.image_numbers) == (
        SeriesFacts.of(scan),
        scan.image_numbers,
    )


def test_choosing_another_sequence_replaces_the_shown_answer(site):
    first = redo(site, add_sample(site), sequence=Sequence.FLAIR)
    redo(site, first, after_treatment=True)
    (shown,) = site.cases.get(GUEST, first.case_id).series
    assert "after treatment" in shown.analysis.reasons[-1]
    assert (shown.analysis.sequence, shown.analysis.sequence_basis) == ("FLAIR", "user")
