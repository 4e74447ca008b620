"""The files of one STOW-RS request, and its answer (PS3.18 10.5.3 and annex I)."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple

from pydicom import Dataset

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.service.jobs.inbox import IMAGE
from candidscan.service.pacs.channels.transfer import Failure, Status, Transfer

OTHER_STUDY = Failure(Status.OTHER_STUDY, "it is of another study than the URL names")


class _Uids(NamedTuple):
    sop_class: str = ""
    instance: str = ""
    study: str = ""


class StoreRequest:
    def __init__(self, transfer: Transfer, study_uid: str | None) -> None:
        self._transfer, self._study_uid = transfer, study_uid
        self._taken: list[Dataset] = []
        self._failed: list[Dataset] = []

    def add(self, content: bytes | Failure) -> None:
        """Take one file, and note how that went. A Failure says why a file could not be held."""
        if isinstance(content, Failure):
            outcome, content = self._transfer.refuse(content), b""
        elif self._study_uid and _uids(content).study not in (self._study_uid, ""):
            outcome = self._transfer.refuse(OTHER_STUDY)
        elif isinstance(taken := self._transfer.take(content), Failure):
            outcome = taken
        else:
            item = _item(_Uids(taken.class_uid, taken.instance_uid))
            self._taken.append(item)
            item.RetrieveURL = None
            return
        item = _item(_uids(content))
        self._failed.append(item)
        item.FailureReason = int(outcome.status)

    @property
    def http_status(self) -> HTTPStatus:
        """Some senders take 202 for success, so a fault of ours fails the whole request."""
        if self._transfer.is_broken:
            return HTTPStatus.SERVICE_UNAVAILABLE
        if not self._failed:
            return HTTPStatus.OK
        return HTTPStatus.ACCEPTED if self._taken else HTTPStatus.CONFLICT

    def answer(self) -> dict[str, Any]:
        """The response in DICOM JSON. Nothing can be retrieved, so every Retrieve URL is empty."""
        answer = Dataset()
        answer.RetrieveURL = None
        for keyword, items in (
            ("FailedSOPSequence", [item for item in self._failed if _is_named(item)]),
            ("ReferencedSOPSequence", self._taken),
            ("OtherFailuresSequence", [item for item in self._failed if not _is_named(item)]),
        ):
            if items:
                setattr(answer, keyword, items)
        return answer.to_json_dict()


def _uids(content: bytes) -> _Uids:
    """Read a file's UIDs, which are empty where it does not tell."""
    with suppress(UnreadableError, MemoryError), header.damage_named(IMAGE):
        dataset = header.read_dataset(InputFile.from_bytes(IMAGE, content), pixels=False)
        instance, study = text(dataset, "SOPInstanceUID"), text(dataset, "StudyInstanceUID")
        return _Uids(header.storage_class(dataset), instance, study)
    return _Uids()


def _item(uids: _Uids) -> Dataset:
    item = Dataset()
    if uids.instance:
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = uids.sop_class, uids.instance
    return item


def _is_named(item: Dataset) -> bool:
    return "ReferencedSOPInstanceUID" in item
