"""The DICOM storage node: C-ECHO and C-STORE, for the callers on a list."""

import re
import socket
import socketserver
import ssl
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from candidscan.service.errors import SiteError
from candidscan.service.jobs.inbox import Inbox
from candidscan.service.pacs.channels.association import Caller
from candidscan.service.pacs.channels.transfer import LOG, Transfer
from candidscan.service.pacs.upper_layer import (
    MAX_PDU_BYTES,
    REQUEST_SECONDS,
    association_request,
    guard,
)
from candidscan.service.vocabulary import Channel

MAX_ASSOCIATIONS, MAX_SILENT_CONNECTIONS = 16, 128
IDLE_SECONDS, STALLED_SECONDS = 600, 60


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
    request_queue_size = MAX_SILENT_CONNECTIONS

    def __init__(self, entity: AE, node: Node, inbox: Inbox, quiet: timedelta) -> None:
        self.tls, self._inbox, self._quiet = node.tls, inbox, quiet
        self._callers: list[Caller] = []
        self.lobby = _Lobby()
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
        self._callers.append(Caller(event.assoc, transfer))

    def service_actions(self) -> None:
        """Runs twice a second."""
        super().service_actions()
        for caller in list(self._callers):
            if caller.has_gone:
                self._callers.remove(caller)
                caller.end()
            else:
                caller.rest_if_idle(self._quiet)


class _Lobby:
    """The connections that have not asked for an association yet, and so hold no place."""

    def __init__(self) -> None:
        self._links: list[socket.socket] = []
        self._lock = threading.Lock()

    @contextmanager
    def holding(self, link: socket.socket) -> Iterator[None]:
        """If there are too many, the one that has been silent for longest is closed."""
        with self._lock:
            self._links.append(link)
            if len(self._links) > MAX_SILENT_CONNECTIONS:
                with suppress(OSError):  # TLS's own shutdown is not safe beside a read
                    socket.socket.shutdown(self._links.pop(0), socket.SHUT_RDWR)
        try:
            yield
        finally:
            with self._lock, suppress(ValueError):
                self._links.remove(link)


class _Connection(RequestHandler):
    """Becomes an association only with a valid request, so a port check costs nothing."""

    server: _Server

    def handle(self) -> None:
        try:
            request = self._first_pdu()
        except OSError:
            request = None
        if request:
            self._association_request = request
            super().handle()
        else:
            self.request.close()

    def _first_pdu(self) -> bytes | None:
        """pynetdicom would shake hands in the accepting thread, where one caller can stall all."""
        self.request.settimeout(REQUEST_SECONDS)
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(
                self.request, server_side=True, do_handshake_on_connect=False
            )
        with self.server.lobby.holding(self.request):
            if self.server.tls:
                _shake_hands(self.request)
            return association_request(self.request)

    def _create_association(self) -> Association:
        association = super()._create_association()
        guard(association, STALLED_SECONDS, self._association_request)
        return association


def _shake_hands(link: ssl.SSLSocket) -> None:
    try:
        link.do_handshake()
    except OSError as error:
        cause = getattr(error, "reason", None) or type(error).__name__
        if not isinstance(error, ssl.SSLEOFError | ConnectionResetError):  # as a port check ends
            LOG.warning("TLS handshake failed", extra={"cause": cause})
        raise
