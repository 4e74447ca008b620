"""The DICOM storage node: C-ECHO and C-STORE, for the callers on a list."""

import io
import re
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pydicom import Dataset
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from candidscan.service.errors import SiteError
from candidscan.service.jobs.inbox import Inbox
from candidscan.service.pacs.channels.negotiation import granted, is_storage
from candidscan.service.pacs.channels.transfer import (
    LOG,
    MAX_OBJECT_BYTES,
    TOO_LARGE,
    Failure,
    Status,
    Transfer,
)
from candidscan.service.vocabulary import Channel

MAX_PDU_BYTES = 1024**2
MAX_ASSOCIATIONS = 16
IDLE_SECONDS, STALLED_SECONDS = 600, 60
COMMENT_LETTERS = 64


@dataclass(frozen=True)
class Node:
    host: str
    port: int
    ae_title: str
    callers: Collection[str]
    """Their AE titles. With none, anyone would be let in, so `listening` refuses that."""
    tls: ssl.SSLContext | None = None


def valid_ae_title(typed: str) -> str:
    """Return the title without outer spaces (PS3.5 6.2, AE). Raises ValueError with the rule."""
    title = typed.strip(" ")
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise ValueError("an AE title is 1 to 16 ASCII characters, with no backslash")
    return title


def tls_context(certificate: Path, key: Path | None, callers_ca: Path | None) -> ssl.SSLContext:
    """Set up TLS, in which `callers_ca` must have signed for each caller. Raises SiteError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt for one
    except ssl.SSLError as error:
        raise SiteError(
            f"{certificate} and its key must be PEM files that belong together, with no password."
        ) from error
    if callers_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(callers_ca)
        except ssl.SSLError as error:
            raise SiteError(f"{callers_ca} holds no PEM certificate.") from error
    return context


@contextmanager
def listening(node: Node, inbox: Inbox, quiet: timedelta) -> Iterator[int]:
    """Serve during the block, and yield the port. Raises SiteError if it cannot listen."""
    if not node.callers:
        raise SiteError("Name at least one caller's AE title.")
    entity = AE(node.ae_title)
    entity.require_calling_aet, entity.require_called_aet = list(node.callers), True
    entity.maximum_pdu_size, entity.maximum_associations = MAX_PDU_BYTES, MAX_ASSOCIATIONS
    entity.network_timeout = IDLE_SECONDS
    entity.add_supported_context(Verification)
    try:
        server = _Server(entity, node, inbox, quiet)
    except OSError as error:
        where = f"{node.host}, port {node.port}"
        raise SiteError(f"Cannot listen on {where}: {error.strerror}.") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        socketserver.BaseServer.shutdown(server)  # pynetdicom's own is for servers that it made
        server.server_close()
        entity.shutdown()


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 4 * MAX_ASSOCIATIONS

    def __init__(self, entity: AE, node: Node, inbox: Inbox, quiet: timedelta) -> None:
        self.tls, self._inbox, self._quiet = node.tls, inbox, quiet
        self._callers: list[_Caller] = []
        super().__init__(
            entity,
            (node.host, node.port),
            node.ae_title,
            entity.supported_contexts,
            evt_handlers=[(evt.EVT_CONN_OPEN, self._opened)],
            request_handler=_Connection,
        )

    def _opened(self, event: evt.Event) -> None:
        transfer = Transfer(self._inbox, Channel.C_STORE, self._quiet)
        self._callers.append(_Caller(event.assoc, transfer))

    def service_actions(self) -> None:
        """Runs twice a second."""
        super().service_actions()
        for caller in list(self._callers):
            if caller.has_gone:
                self._callers.remove(caller)
                caller.end()
            else:
                caller.rest_if_idle(self._quiet)


class _Connection(RequestHandler):
    server: _Server

    def handle(self) -> None:
        """pynetdicom would shake hands in the accepting thread, where one caller can stall all."""
        self.request.settimeout(STALLED_SECONDS)
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            if self.server.tls:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        except OSError as error:
            cause = getattr(error, "reason", None) or type(error).__name__
            LOG.warning("TLS handshake failed", extra={"cause": cause})
        else:
            super().handle()


class _Caller:
    """One association."""

    def __init__(self, association: Association, transfer: Transfer) -> None:
        self._association, self._transfer = association, transfer
        self._heard_at, self._is_too_large, self._has_ended = time.monotonic(), False, False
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
        event.assoc.acceptor.supported_contexts = granted(proposed)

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
        if message and message.data_set and message.data_set.tell() > MAX_OBJECT_BYTES:
            message.data_set, self._is_too_large = io.BytesIO(), True

    def _acknowledge_at_once(self, event: evt.Event) -> None:
        """After each answer Linux delays its ACKs, and DCMTK's senders then wait 40 ms an image."""
        link = event.assoc.dul.socket
        if link and link.socket and hasattr(socket, "TCP_QUICKACK"):
            with suppress(OSError):
                link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _store(self, event: evt.Event) -> Dataset:
        with self._lock:
            is_too_large, self._is_too_large = self._is_too_large, False
            content = b"" if is_too_large else event.encoded_dataset()
            if is_too_large or len(content) > MAX_OBJECT_BYTES:
                return _answer(self._transfer.refuse(TOO_LARGE))
            outcome = self._transfer.take(content)
            self._heard_at = time.monotonic()
        return _answer(outcome if isinstance(outcome, Failure) else None)


def _answer(failure: Failure | None) -> Dataset:
    answer = Dataset()
    answer.Status = int(failure.status if failure else Status.SUCCESS)
    if failure:
        answer.ErrorComment = failure.cause[:COMMENT_LETTERS]
    return answer
