"""Who runs and who waits. No test here depends on how long anything takes."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from candidscan.data.readers.files import InputFile
from candidscan.service.errors import SiteError, ThrottledError
from candidscan.service.intake.admission import Limiter
from candidscan.service.intake.receiving import find_origin, receive
from candidscan.service.intake.sorting import Intake
from tests.builders import GUEST, STRANGER, dicom_files, noise, picture_bytes, zip_bytes
from tests.scripted import Clinic

PICTURE = picture_bytes(noise(24, 24))


class Waited(Exception):
    pass


def pictures(count):
    return {"many.zip": zip_bytes({f"{number}.png": PICTURE for number in range(count)})}


def empty_volume(*shape):
    image = nibabel.Nifti1Image(np.zeros(shape, np.uint8), np.eye(4))
    return {"empty.nii.gz": gzip.compress(image.to_bytes(), 1)}


def inputs(files):
    return [InputFile.from_bytes(*item) for item in files.items()]


def send(site, user, files, **options):
    return receive(site, Intake(site.analyses, user), inputs(files), **options)


def fill(lane):
    for number in range(lane.places):
        lane.join(f"user {number}")


@pytest.fixture
def site(pipeline, tmp_path):
    return Clinic(pipeline, tmp_path).site


def test_one_user_gets_half_the_places_and_a_newcomer_any_that_is_free():
    lane, held = Limiter(slots=1, places=16), {}
    for user in "abcde":
        held[user] = 0
        with pytest.raises(ThrottledError) as refusal:  # noqa: PT012
            while lane.join(user):
                held[user] += 1
        assert ("queue is full" if user == "e" else "your share") in str(refusal.value)
    assert list(held.values()) == [8, 4, 2, 1, 1]


def test_users_are_served_in_rotation_however_much_each_sent():
    lane, served = Limiter(slots=1, places=16), ""
    places = [lane.join(user) for user in "aaaabbc"]
    while places:
        (running,) = [place for place in places if place.turn.is_set()]
        served += running.user
        places.remove(running)
        lane.leave(running)
    assert served == "abcabaa"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3)), max_size=60))
def test_no_slot_idles_while_someone_may_run_and_no_user_has_them_all(steps):
    lane, places = Limiter(slots=3, places=200), []
    for user, step in steps:
        own = [place for place in places if place.user == user]
        if step < 2 or not own:
            places.append(lane.join(user))
        else:
            lane.leave(own[0], queue_again=step == 2)
            places = [place for place in places if place is not own[0] or step == 2]
        asking = [sum(place.user == each for place in places) for each in "abc"]
        running = [place.user for place in places if place.turn.is_set()]
        assert len(running) == min(3, sum(min(count, 2) for count in asking))
        assert all(running.count(each) <= 2 for each in "abc")


@pytest.mark.parametrize(
    ("files", "lane"),
    [
        (pictures(9), "large"),
        (empty_volume(300, 300, 200), "large"),
        (empty_volume(8, 8, 3000), "huge"),
        (empty_volume(1000, 1000, 65), "huge"),
    ],
    ids=["series", "voxels", "slices", "more voxels"],
)
def test_few_bytes_that_decode_to_much_wait_apart_from_small_uploads(site, files, lane):
    assert sum(map(len, files.values())) < 500_000
    fill(getattr(site.admission, lane))
    with pytest.raises(ThrottledError, match="queue is full"):
        send(site, GUEST, files)
    assert len(send(site, GUEST, pictures(1)).analyses) == 1


def test_too_many_series_are_refused_before_any_is_analysed(site):
    with pytest.raises(SiteError, match=r"series.*Nothing was stored"):
        send(site, GUEST, pictures(600))
    assert list(site.scans.files.folder.iterdir()) == []


def test_a_long_upload_gives_way_after_each_series(site, monkeypatch):
    order, add, arrived = [], Intake.add, []

    def noted(intake, *arguments):
        order.append(intake.owner.id)
        if len(order) == 2:
            arrived.append(site.admission.large.join(STRANGER.id))
        return add(intake, *arguments)

    monkeypatch.setattr(Intake, "add", noted)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(send, site, GUEST, pictures(9))
        while not arrived and not running.done():
            threading.Event().wait(0.01)
        assert arrived[0].turn.wait(60)
        analysed_before = len(order)
        site.admission.large.leave(arrived[0])
        assert (analysed_before, len(running.result().analyses)) == (2, 9)


def test_an_upload_abandoned_in_the_queue_gives_up_its_place(site):
    site.admission.large = lane = Limiter(slots=1, places=2)
    lane.join("another")
    calls = iter([None])
    with pytest.raises(Waited):
        send(site, GUEST, pictures(9), watch=lambda: next(calls, 0) is None or _stop())
    assert lane.join("the next")


@pytest.mark.parametrize("stored", [1, 3], ids=["midway", "at the very end"])
def test_an_upload_abandoned_while_it_runs_is_not_stored(site, monkeypatch, stored):
    monkeypatch.setattr("candidscan.service.intake.receiving.WATCH_SECONDS", 0)
    folder = site.scans.files.folder
    with pytest.raises(Waited):
        send(site, GUEST, pictures(3), watch=lambda: len([*folder.iterdir()]) < stored or _stop())
    assert (site.cases.count(GUEST, ""), list(folder.iterdir())) == (0, [])


def _stop():
    raise Waited


def test_exports_second_analyses_and_files_sent_again_are_admitted_too(site):
    files = dicom_files(noise(3, 24, 24), PatientID="P7")
    (stored,) = send(site, GUEST, files).analyses
    other = {f"other-{name}": content for name, content in dicom_files(noise(3, 9, 9)).items()}
    assert find_origin(site, GUEST, stored.scan_id, inputs(other | files)).tags.PatientID == "P7"
    del files["IM2"]
    assert find_origin(site, GUEST, stored.scan_id, inputs(other | files)) is None

    fill(site.admission.small)
    for turn in (site.turn_at, site.turn_to_export):
        with pytest.raises(ThrottledError), ExitStack() as stack:
            stack.enter_context(turn(GUEST, stored))
    with pytest.raises(ThrottledError):
        find_origin(site, GUEST, stored.scan_id, inputs(files))
