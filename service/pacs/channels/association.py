"""One caller's association with the storage node, from its negotiation to its last image."""

import io
import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydicom import Dataset
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import StorageServiceClass

from candidscan.service.pacs.channels.negotiation import is_storage, negotiate
from candidscan.service.pacs.channels.transfer import (
    LOG,
    MAX_OBJECT_BYTES,
    NO_MEMORY,
    TOO_LARGE,
    Failure,
    Status,
    Transfer,
)

COMMENT_LETTERS = 64
SPARE_BYTES, SPARE_CHECKED_EVERY_BYTES = 16 * 1024**2, 4 * 1024**2


class Caller:
    """Answers one association, and hands its images to the transfer."""

    def __init__(self, association: Association, transfer: Transfer) -> None:
        self._association, self._transfer = association, transfer
        self._heard_at, self._has_ended = time.monotonic(), False
        self._lock = threading.Lock()
        association.network_timeout_response = "A-RELEASE"
        association.bind(evt.EVT_REQUESTED, self._negotiate)
        association.bind(evt.EVT_SOP_COMMON, self._storage_classes)
        association.bind(evt.EVT_REJECTED, self._note_rejection)
        association.bind(evt.EVT_DATA_RECV, self._heard)
        association.bind(evt.EVT_DATA_SENT, self._acknowledge_at_once)
        association.bind(evt.EVT_C_STORE, self._store)
        association.bind(evt.EVT_RELEASED, lambda _: self.end())

    @property
    def has_gone(self) -> bool:
        return self._association.ident is not None and not self._association.is_alive()

    def rest_if_idle(self, quiet: timedelta) -> None:
        """Some senders keep an association open for the next study."""
        is_between_images = self._association.dimse.message is None
        is_idle = time.monotonic() - self._heard_at > quiet.total_seconds()
        if is_idle and is_between_images and self._lock.acquire(blocking=False):
            self._transfer.rest()
            self._lock.release()

    def end(self) -> None:
        with self._lock:
            if not self._has_ended:
                self._has_ended = True
                self._transfer.end(in_good_order=self._association.is_released)

    def _negotiate(self, event: evt.Event) -> None:
        if asked := event.assoc.requestor.primitive:
            self._transfer.sender = asked.calling_ae_title
        proposed = event.assoc.requestor.requested_contexts
        event.assoc.acceptor.supported_contexts = negotiate(proposed)

    def _storage_classes(self, event: evt.Event) -> dict[str, SOPClassCommonExtendedNegotiation]:
        """Tells pynetdicom that the classes it does not know are storage too."""
        items = {}
        for context in event.assoc.acceptor.supported_contexts:
            if context.abstract_syntax and is_storage(context.abstract_syntax):
                item = items[str(context.abstract_syntax)] = SOPClassCommonExtendedNegotiation()
                item.sop_class_uid = context.abstract_syntax
                item.service_class_uid = StorageServiceClass.uid
        return items

    def _note_rejection(self, event: evt.Event) -> None:
        asked, answer = event.assoc.requestor.primitive, event.assoc.acceptor.primitive
        if asked and answer:
            titles = {"calling": asked.calling_ae_title, "called": asked.called_ae_title}
            LOG.warning("association rejected", extra=titles | {"cause": answer.reason_str})

    def _heard(self, event: evt.Event) -> None:
        self._heard_at = time.monotonic()
        message = event.assoc.dimse.message
        if message and message.data_set and not isinstance(message.data_set, _LongObject):
            message.data_set = _LongObject(message.data_set.getvalue())

    def _acknowledge_at_once(self, event: evt.Event) -> None:
        """After each answer Linux delays its ACKs, and DCMTK's senders then wait 40 ms an image."""
        link = event.assoc.dul.socket
        if link and link.socket and hasattr(socket, "TCP_QUICKACK"):
            with suppress(OSError):
                link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _store(self, event: evt.Event) -> Dataset:
        with self._lock:
            file = _file_of(event)
            transfer = self._transfer
            outcome = transfer.refuse(file) if isinstance(file, Failure) else transfer.take(file)
            self._heard_at = time.monotonic()
        return _answer(outcome if isinstance(outcome, Failure) else None)


class _LongObject(io.BytesIO):
    """An object of several PDUs. One that cannot be held is still read to its end and answered."""

    def __init__(self, first: bytes) -> None:
        super().__init__()
        self.content: bytearray | Failure = bytearray(first)

    def write(self, piece: Any, /) -> int:
        if isinstance(self.content, bytearray):
            try:
                self._extend(self.content, piece)
            except MemoryError:
                self.content = NO_MEMORY
        return len(piece)

    def _extend(self, content: bytearray, piece: bytes) -> None:
        content += piece
        if len(content) > MAX_OBJECT_BYTES:
            self.content = TOO_LARGE
        elif len(content) % SPARE_CHECKED_EVERY_BYTES < len(piece):
            # Memory must run out here, and not in pynetdicom, which would drop the association.
            bytes(SPARE_BYTES + len(content) // 8)


def _file_of(event: evt.Event) -> bytes | Failure:
    """Return a request's object as a DICOM file, and let go of what it was gathered in."""
    gathered: Any = getattr(event.request, "DataSet", None)
    rest: bytearray | Failure = bytearray()
    if isinstance(gathered, _LongObject):
        rest, gathered.content = gathered.content, rest
    try:
        file = rest if isinstance(rest, Failure) else event.encoded_dataset() + rest
    except MemoryError:
        return NO_MEMORY
    return TOO_LARGE if isinstance(file, bytes) and len(file) > MAX_OBJECT_BYTES else file


def _answer(failure: Failure | None) -> Dataset:
    answer = Dataset()
    answer.Status = int(failure.status if failure else Status.SUCCESS)
    if failure:
        answer.ErrorComment = failure.cause[:COMMENT_LETTERS]
    return answer
