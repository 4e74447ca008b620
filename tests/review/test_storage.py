import numpy as np
import pytest
from alembic import command

from data.facts import SeriesFacts
from data.sample import sample_pixels
from data.vocabulary import Sequence
from review.database import Database, migration_config
from review.tables import ReportKind
from tests.builders import (
    GUEST,
    STRANGER,
    add_sample,
    dicom_files,
    make_admin,
    noise,
    only_scan,
    open_site,
)


def test_migrations_give_the_schema_that_the_code_expects(tmp_path, capsys):
    with Database(f"sqlite:///{tmp_path}/db").engine.begin() as connection:
        config = migration_config(connection)
        config.stdout = (tmp_path / "out").open("w")
        command.check(config)
    config.stdout.close()
    assert "No new upgrade operations" in (tmp_path / "out").read_text()


def test_analyses_and_reports_survive_a_restart(site, pipeline, tmp_path):
    stored = add_sample(site)
    site.reports.file(GUEST, stored, ReportKind.POOR_OUTLINE, "too wide")
    restarted = open_site(pipeline, tmp_path / "home")
    (again,) = restarted.analyses.of_upload(GUEST, "upload")
    assert again.analysis == stored.analysis
    assert restarted.reports.about(again).comment == "too wide"
    assert restarted.analyses.cards_of(again.analysis) == list(pipeline.cards)


@pytest.mark.parametrize("slope", [1, -1, 0.3, 1000])
def test_a_stored_scan_comes_back_unchanged(site, slope):
    tags = {"RescaleSlope": slope, "RescaleIntercept": 0, "orientation": (0, 0, 1, 0, -1, 0)}
    scan = only_scan(dicom_files(noise(3, 5, 7), **tags))
    loaded = site.scans.load(site.scans.add(scan))
    assert np.array_equal(loaded.to_source(loaded.voxels), scan.to_source(scan.voxels))
    assert (SeriesFacts.of(loaded), loaded.image_numbers) == (
        SeriesFacts.of(scan),
        scan.image_numbers,
    )


def test_choosing_another_sequence_replaces_the_shown_answer(site):
    site.analyses.redo(add_sample(site), Sequence.FLAIR)
    (shown,) = site.analyses.of_upload(GUEST, "upload")
    assert (shown.analysis.sequence, shown.analysis.sequence_basis) == ("FLAIR", "user")


def test_a_scan_is_seen_by_its_owner_and_by_an_admin_once_reported(site):
    admin, stored = make_admin(site), add_sample(site)

    def seen_by():
        return [bool(site.analyses.visible_to(who, stored.id)) for who in (GUEST, STRANGER, admin)]

    assert seen_by() == [True, False, False]
    site.reports.file(GUEST, stored, ReportKind.OTHER, "")
    assert seen_by() == [True, False, True]
    assert site.analyses.of_upload(STRANGER, "upload") == []


def test_no_identifier_reaches_the_data_folder_or_the_log(site, tmp_path, caplog):
    words = ("PatientName", "PatientID", "SeriesDescription", "InstitutionName", "AccessionNumber")
    tags = dict.fromkeys(words, "PLANTED") | {
        "PatientBirthDate": "19471103",
        "StudyDate": "20190817",
    }
    files = dicom_files(np.stack([sample_pixels()] * 2), StudyInstanceUID="1.2.777888999", **tags)
    with caplog.at_level("DEBUG"):
        scan = only_scan({f"PLANTED/{name}": content for name, content in files.items()})
        site.analyses.add(GUEST, scan, upload_id="upload", position=0)
    paths = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    stored = (
        b"".join(path.name.encode() + path.read_bytes() for path in paths) + caplog.text.encode()
    )
    assert b"sequence_basis" in stored
    assert not [
        word for word in (b"PLANTED", b"19471103", b"20190817", b"777888999") if word in stored
    ]
