"""Who runs and who waits. No test here depends on how long anything takes."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import nibabel
import numpy as np
import pytest

from candidscan.data.readers.files import InputFile
from candidscan.service.errors import SiteError, ThrottledError
from candidscan.service.intake import admission
from candidscan.service.intake.admission import Limiter, require_place
from candidscan.service.intake.receiving import Intake, find_origin, receive
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.queues import LIMITS
from tests.builders import GUEST, STRANGER, dicom_files, noise, picture_bytes, zip_bytes
from tests.received import wait_until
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


def hand_in(site, user, files, **options):
    return site.inbox.take_upload(user, Order(), inputs(files), **options)


@contextmanager
def filled(limiter):
    """Others hold every place."""
    limiter.slots = limiter.places
    with ExitStack() as held:
        for number in range(limiter.places):
            held.enter_context(limiter.admit(f"user {number}"))
        yield


@pytest.fixture
def site(pipeline, tmp_path):
    return Clinic(pipeline, tmp_path).site


def test_one_user_gets_half_the_places_and_a_newcomer_any_that_is_free():
    holders = []
    for user in "abcde":
        with pytest.raises(ThrottledError) as refusal:  # noqa: PT012
            while True:
                require_place(user, holders, 16)
                holders.append(user)
        assert ("queue is full" if user == "e" else "your share") in str(refusal.value)
    assert [holders.count(user) for user in "abcde"] == [8, 4, 2, 1, 1]


@pytest.mark.parametrize("slots", [1, 3])
def test_requests_run_in_their_order_and_fill_the_slots_but_no_more(slots, monkeypatch):
    monkeypatch.setattr(admission, "WATCH_SECONDS", 0.01)
    limiter, started, users = Limiter(slots=slots, places=16), [], "aabacb"
    looks, may_end = [0] * len(users), [threading.Event() for _ in users]

    def ask(number):
        def watch():
            looks[number] += 1

        with limiter.admit(users[number], watch):
            started.append(number)
            may_end[number].wait(60)

    with ThreadPoolExecutor(len(users)) as pool:
        for number in range(len(users)):
            pool.submit(ask, number)
            wait_until(lambda number=number: looks[number] > 1 or number in started)
        for number, end in enumerate(may_end):
            due = min(number + slots, len(users))
            wait_until(lambda due=due: len(started) >= due)
            assert started == list(range(due))
            end.set()


@pytest.mark.parametrize(
    ("files", "queue"),
    [
        (pictures(9), "large"),
        (empty_volume(300, 300, 200), "large"),
        (empty_volume(8, 8, 3000), "huge"),
        (empty_volume(1000, 1000, 65), "huge"),
    ],
    ids=["series", "voxels", "slices", "more voxels"],
)
def test_few_bytes_that_decode_to_much_wait_apart_from_small_uploads(
    site, files, queue, monkeypatch
):
    assert sum(map(len, files.values())) < 500_000
    monkeypatch.setattr(LIMITS[queue], "places", 1)
    assert hand_in(site, STRANGER, files).queue == queue
    with pytest.raises(ThrottledError, match="queue is full"):
        hand_in(site, GUEST, files)
    assert hand_in(site, GUEST, pictures(1)).queue == "small"


def test_the_headers_of_many_files_or_bytes_are_read_apart_from_small_work(site):
    with filled(site.admission.large_uploads):
        for files, sent_bytes in ((pictures(201), None), (pictures(1), 50_000_000)):
            with pytest.raises(ThrottledError, match="queue is full"):
                hand_in(site, GUEST, files, sent_bytes=sent_bytes)
        assert hand_in(site, GUEST, pictures(1)).state == "waiting"


def test_too_many_series_are_refused_before_any_is_analysed(site):
    for way in (send, hand_in):
        with pytest.raises(SiteError, match=r"series.*Nothing was stored"):
            way(site, GUEST, pictures(600))
    assert list(site.scans.files.folder.iterdir()) == []


def test_an_upload_abandoned_while_it_waits_gives_up_its_place(site):
    site.admission.small = limiter = Limiter(slots=1, places=2)
    with limiter.admit("another"):
        for user in (GUEST, STRANGER):  # the second would be refused if the first had stayed
            with pytest.raises(Waited):
                hand_in(site, user, pictures(1), watch=_stop)


@pytest.mark.parametrize("stored", [1, 3], ids=["midway", "at the very end"])
def test_an_upload_abandoned_while_it_runs_is_not_stored(site, monkeypatch, stored):
    monkeypatch.setattr(admission, "WATCH_SECONDS", 0)
    folder = site.scans.files.folder
    with pytest.raises(Waited):
        send(site, GUEST, pictures(3), watch=lambda: len([*folder.iterdir()]) < stored or _stop())
    assert (site.cases.count(GUEST, ""), list(folder.iterdir())) == (0, [])


def _stop():
    raise Waited


def test_exports_corrections_and_files_sent_again_are_admitted_too(site, monkeypatch):
    files = dicom_files(noise(3, 24, 24), PatientID="P7")
    (stored,) = send(site, GUEST, files).analyses
    other = {f"other-{name}": content for name, content in dicom_files(noise(3, 9, 9)).items()}
    assert find_origin(site, GUEST, stored.scan_id, inputs(other | files)).tags.PatientID == "P7"
    del files["IM2"]
    assert find_origin(site, GUEST, stored.scan_id, inputs(other | files)) is None

    with filled(site.admission.small):
        with pytest.raises(ThrottledError), site.turn_to_export(GUEST, stored):
            pass
        with pytest.raises(ThrottledError):
            find_origin(site, GUEST, stored.scan_id, inputs(files))
    monkeypatch.setattr(LIMITS["small"], "places", 1)
    hand_in(site, STRANGER, pictures(1))
    with pytest.raises(ThrottledError):
        site.inbox.take_update(GUEST, stored.case_id)
