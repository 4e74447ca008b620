import errno
import os
import threading

import numpy as np
import pytest
from pydicom import uid

from candidscan.service.errors import SiteError
from candidscan.service.pacs.channels import folder
from candidscan.service.pacs.channels.folder import WatchedFolder
from tests.builders import dicom_bytes, files_of, noise, zip_bytes
from tests.received import (
    NO_WAIT,
    due_jobs,
    new_study,
    received_studies,
    series_of,
    spooled,
    spooled_contents,
)


@pytest.fixture
def drop(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(folder, "RETRY_SECONDS", 0)
    (tmp_path / "drop").mkdir()
    return tmp_path / "drop"


def images(count=1, **tags):
    return series_of(new_study(), noise(count, 16, 16), **tags)


def write(drop, files):
    for name, content in files.items():
        (drop / name).parent.mkdir(exist_ok=True)
        (drop / name).write_bytes(content)


def look(watched, times=2):
    for _ in range(times):
        watched.look(threading.Event())


def names(drop):
    return {path.name for path in drop.rglob("*") if path.is_file()}


def test_files_and_zips_are_taken_once_and_left_in_place_even_over_a_restart(site, drop):
    loose = {f"Zebulon/{name}": content for name, content in files_of(images(2)).items()}
    write(drop, loose | {"a.zip": zip_bytes(files_of(images(3))), "notes.txt": b"hello"})
    look(WatchedFolder(site, drop, NO_WAIT))
    assert [study.channel for study in received_studies(site)] == ["folder", "folder"]
    assert (len(spooled(site)), len(due_jobs(site))) == (5, 2)
    for path in spooled(site):
        path.unlink()
    look(WatchedFolder(site, drop, NO_WAIT))
    assert not spooled(site)
    assert names(drop) == {"0", "1", "a.zip", "notes.txt"}
    assert "Zebulon" not in (site.spool.folder.parent / folder.TAKEN_FILES).read_text()


def test_only_files_that_were_wholly_taken_are_deleted(site, drop):
    mri, ct = dicom_bytes(images()[0]), dicom_bytes(images(Modality="CT")[0])
    going = {"mri": mri, "ct": ct, "study.zip": zip_bytes({"a": mri})}
    staying = {
        "with-letter.zip": zip_bytes({"a": mri, "letter.txt": b"Dear colleague"}),
        "with-damage.zip": zip_bytes({"a": mri, "b": mri[:-9]}),
        "cut.zip": going["study.zip"][:-30],
        "picture.png": b"\x89PNG",
        "coming.part": mri,
        ".hidden": mri,
        "empty": b"",
    }
    write(drop, going | staying)
    os.mkfifo(drop / "pipe")
    look(WatchedFolder(site, drop, NO_WAIT, delete=True))
    assert names(drop) == set(staying)


def test_a_file_that_is_still_changing_is_left_alone(site, drop):
    watched = WatchedFolder(site, drop, NO_WAIT)
    for padding in range(3):
        write(drop, {"a": dicom_bytes(images(ImageComments="xx" * padding)[0])})
        look(watched, 1)
    assert not received_studies(site)
    look(watched, 1)
    assert len(spooled(site)) == 1


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_writer_may_pause_anywhere(site, drop, syntax):
    (dataset,) = images()
    if syntax:
        dataset.compress(syntax)
    content, watched = dicom_bytes(dataset), WatchedFolder(site, drop, NO_WAIT, delete=True)
    for cut in [*sorted(np.random.default_rng(0).choice(len(content) - 9, 60)), len(content) - 9]:
        write(drop, {"a": content[:cut]})
        look(watched)
        assert names(drop) == {"a"}, cut
    assert not received_studies(site)
    write(drop, {"a": content})
    look(watched)
    assert spooled_contents(site) == [content]


def test_a_full_disk_loses_nothing(site, drop, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(drop, files_of(images(2)))
    watched = WatchedFolder(site, drop, NO_WAIT, delete=True)
    with monkeypatch.context() as patch:
        patch.setattr(site.spool, "write", full)
        look(watched, 4)
    assert names(drop) == {"0", "1"}
    look(watched)
    assert (names(drop), len(spooled(site))) == (set(), 2)


def test_the_spool_is_never_watched(site, tmp_path):
    for wrong in (tmp_path, site.spool.folder):
        with pytest.raises(SiteError, match="must not hold each other"):
            WatchedFolder(site, wrong, NO_WAIT)
