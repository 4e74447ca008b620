"""A series that comes in parts, again, or under odd UIDs and names."""

from copy import deepcopy
from datetime import timedelta

import numpy as np
import pytest
from pydicom.uid import RLELossless, generate_uid
from sqlmodel import select

from candidscan.data.vocabulary import Sequence
from candidscan.service.accounts.user import PACS
from candidscan.service.jobs import study_images
from candidscan.service.jobs.received_study import OTHER_PART, SERIES_LACKING
from candidscan.service.pacs import rules, sealed_files
from candidscan.service.pacs.received_studies import study_hashes
from candidscan.service.pacs.sealed_files import SealedFiles
from candidscan.service.storage.queue_tables import ReceivedSeries, ReceivedStudy
from candidscan.service.storage.tables import now
from tests.builders import redo
from tests.received import new_study, received_studies, series_of, spooled
from tests.service.pacs.test_studies import only_case, profiles, send, slice_counts, small


@pytest.fixture
def site(clinic):
    return clinic.site


def stored_scans(site):
    return [site.scans.load(each.scan_id) for each in only_case(site).series]


def holds_just(site, series):
    (scan,) = stored_scans(site)
    return np.array_equal(scan.voxels, [each.pixel_array for each in series]) and not scan.missing


def versions(site):
    return len(site.results.of_case(only_case(site).row.id))


def held_files(site):
    return list(site.scan_files.folder.glob("*/images-*"))


def test_late_images_join_the_earlier_ones(site, monkeypatch):
    monkeypatch.setattr(sealed_files, "BATCH_BYTES", 3000)
    series = small(new_study(), 9)
    for part in (series[4:5], series[:4], series[3:7], series[7:]):
        send(site, part)
    assert holds_just(site, series)
    assert (versions(site), len(profiles(site)), spooled(site)) == (4, 1, [])
    assert len({path.parent for path in held_files(site)}) == 1


def test_a_lone_received_image_is_incomplete(site):
    send(site, small(new_study(), 1))
    assert stored_scans(site)[0].missing == (study_images.ONE_IMAGE,)


def test_slices_with_a_series_uid_each_join_and_repeat_as_one_series(site):
    series = small(new_study(), 7)
    for image in series:
        image.SeriesInstanceUID = generate_uid()
    for part in (series[:4], series[4:], series, series[2:3]):
        send(site, part)
    assert holds_just(site, series)
    assert versions(site) == 2


def test_held_images_open_only_with_their_studys_uid_and_go_in_time(site, monkeypatch):
    series = small(study := new_study(), 7)
    send(site, series[:3])
    with site.database.session() as session:
        part = session.exec(select(ReceivedSeries)).one()
    uids = (study["StudyInstanceUID"], generate_uid())
    opened = [SealedFiles(site.scan_files, site.hashes, uid).held(part) for uid in uids]
    assert list(map(len, opened)) == [3, 0]
    monkeypatch.setattr(sealed_files, "now", lambda: now() + timedelta(days=8))
    site.tidy()
    assert held_files(site) == []
    send(site, series[2:])
    assert [scan.missing for scan in stored_scans(site)] == [(), (study_images.REMAINDER,)]
    send(site, series)
    assert holds_just(site, series)


def test_held_images_go_with_their_case(site):
    send(site, small(new_study()))
    assert held_files(site)
    site.cases.delete(PACS, only_case(site).row.id)
    assert list(site.scan_files.folder.glob("*/*.sealed*")) == []


def test_a_correction_outlasts_late_images(site):
    series = small(new_study(), 7)
    send(site, series[:3])
    redo(site, only_case(site).series[0], sequence=Sequence.FLAIR)
    send(site, series[3:])
    assert [each.analysis.supplied.sequence for each in only_case(site).series] == ["FLAIR"]


@pytest.mark.parametrize("absent", [(), ("InstanceNumber",), ("ImagePositionPatient",)])
def test_slices_that_share_an_instance_uid_are_all_kept(site, absent):
    series = small(new_study(), 5, SOPInstanceUID="1.2.3", **dict.fromkeys(absent))
    send(site, series, series)
    assert holds_just(site, series)


def test_only_other_pixels_make_an_image_that_comes_again_new(site):
    series = small(new_study())
    send(site, series)
    packed, damaged = deepcopy(series[1]), deepcopy(series[2])
    packed.compress(RLELossless, generate_instance_uid=False)
    damaged.PixelData = damaged.PixelData[:100]
    for again in (packed, damaged):
        send(site, [again])
    assert versions(site) == 1
    series[1].PixelData = series[0].PixelData
    send(site, series[1:2])
    assert holds_just(site, series)


@pytest.mark.parametrize("tags", [{"PatientName": "Zebulon^Q"}, {"PatientBirthDate": "19570413"}])
@pytest.mark.parametrize("is_one_transfer", [False, True])
def test_a_corrected_name_does_not_double_a_study(site, tags, is_one_transfer):
    series = small(new_study(), 6)
    for image in series[3:]:
        image.update(tags)
    for part in [series] if is_one_transfer else [series[:3], series[3:]]:
        send(site, part)
    assert holds_just(site, series)
    assert (len(received_studies(site)), stored_scans(site)[0].warnings) == (1, ())


def test_a_study_as_an_earlier_release_recorded_it_is_known_again(site):
    send(site, series := small(new_study()))
    with site.database.writing() as session:
        study, part = (session.exec(select(t)).one() for t in (ReceivedStudy, ReceivedSeries))
        study.study_hash, part.held_until = study_hashes(site.hashes, series[0])[1], None
        part.image_hashes = [site.hashes.of("image", each.SOPInstanceUID) for each in series]
    for again in (series, series[1:]):
        send(site, again)
    assert (len(received_studies(site)), versions(site)) == (1, 1)


def test_a_study_with_an_unreadable_series_is_incomplete_until_that_comes_again(site):
    (image,) = small(study := new_study(), 1, seed=1)
    whole, image.PixelData = image.PixelData, image.PixelData[:100]
    send(site, small(study), [image])
    case = only_case(site)
    redo(site, case.series[0], child=True)
    answer = site.results.update(case.row.id).answer
    assert (answer.complete, answer.verdict) == (False, "caution")
    assert (answer.missing, "incomplete study" in answer.headline) == ((SERIES_LACKING,), True)
    image.PixelData = whole
    send(site, [image])
    assert site.results.served(case.row.id).answer.missing == ()


@pytest.mark.parametrize("words", [{"BodyPartExamined": "KNEE"}, {"BodyPartExamined": "PHANTOM"}])
def test_the_input_check_decides_where_only_a_word_is_against_a_series(site, words):
    study = new_study(**words)
    for _ in range(2):
        send(site, no_brain := small(study))
    (row,) = received_studies(site)
    assert (row.outcome, row.reasons, row.case_id) == ("skipped", [rules.NOT_HEAD], None)
    send(site, no_brain, series_of(study))
    assert (received_studies(site)[0].outcome, slice_counts(site)) == ("analysed", [3])
    assert OTHER_PART in stored_scans(site)[0].warnings
