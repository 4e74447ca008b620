"""Limits on what a peer can make an association hold (PS3.8 9.3), which pynetdicom lacks."""

import socket
import time
from contextlib import suppress

from pynetdicom.association import Association
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.transport import AssociationSocket

MAX_PDU_BYTES = 1024**2
MOST_UNANSWERED = 2
"""Messages that may wait. Nothing more is read from a peer that sends without waiting."""
REQUEST_SECONDS = 30
PDU_HEADER_BYTES, ASSOCIATE_RQ, AE_TITLE_BYTES = 6, 0x01, 16
AE_TITLE_OFFSETS = (10, 26)
ABORT = bytes([0x07, 0, 0, 0, 0, 4, 0, 0, 2, 6])
"""An A-ABORT by the service provider, for an invalid PDU parameter (PS3.8 table 9-26)."""


def association_request(link: socket.socket) -> bytes | None:
    """Read a connection's first PDU. Return None, after an A-ABORT, unless it is a valid request.

    Its AE titles come back padded with spaces, since some devices end them as C strings.
    Raises OSError if the peer leaves, or takes too long.
    """
    deadline = time.monotonic() + REQUEST_SECONDS
    pdu = _received(link, PDU_HEADER_BYTES, deadline)
    length = int.from_bytes(pdu[2:], "big")
    if pdu[0] == ASSOCIATE_RQ and length <= MAX_PDU_BYTES:
        pdu += _received(link, length, deadline)
        for start in AE_TITLE_OFFSETS:
            title = pdu[start : start + AE_TITLE_BYTES]
            pdu[start : start + len(title)] = title.partition(b"\0")[0].ljust(len(title))
        with suppress(Exception):  # a damaged PDU can raise nearly anything
            request = A_ASSOCIATE_RQ()
            request.decode(bytes(pdu))
            request.to_primitive()
            return bytes(pdu)
    link.sendall(ABORT)
    return None


def _received(link: socket.socket, size: int, deadline: float) -> bytearray:
    content = bytearray()
    while len(content) < size:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            raise TimeoutError
        link.settimeout(seconds_left)
        piece = link.recv(size - len(content))
        if not piece:
            raise ConnectionResetError
        content += piece
    return content


def guard(association: Association, stalled_seconds: float, already_read: bytes = b"") -> None:
    """Put the limits on a connection that has just opened. It first gets `already_read` again."""
    plain = association.dul.socket
    assert plain
    assert plain.socket
    plain.socket.settimeout(stalled_seconds)
    association.dul.socket = _GuardedSocket(plain, already_read)


class _GuardedSocket(AssociationSocket):
    def __init__(self, plain: AssociationSocket, already_read: bytes) -> None:
        vars(self).update(vars(plain))  # its own constructor would announce a second connection
        self._unread = bytearray(already_read)

    @property
    def ready(self) -> bool:
        is_behind = self.assoc.dimse.msg_queue.qsize() >= MOST_UNANSWERED
        return bool(self._unread) or (not is_behind and super().ready)

    def recv(self, nr_bytes: int) -> bytearray:
        """pynetdicom asks for a PDU's header and then its body, and closes on an OSError."""
        if self._unread:
            content, self._unread = self._unread[:nr_bytes], self._unread[nr_bytes:]
            return content
        message = self.assoc.dimse.message
        command_bytes = message.encoded_command_set.tell() if message else 0
        if max(nr_bytes, command_bytes) > MAX_PDU_BYTES:
            self.send(ABORT)
            raise ConnectionAbortedError
        return super().recv(nr_bytes)
