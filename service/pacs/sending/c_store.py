"""Sending by C-STORE, as a storage SCU."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.pacs.sending.destination import (
    BROKE_OFF,
    CLASS_NOT_SUPPORTED,
    DUPLICATE,
    Destination,
    RefusedError,
    Store,
)
from candidscan.service.pacs.sending.settings import SendSettings
from candidscan.service.pacs.upper_layer import guard

VERIFICATION = uid.UID("1.2.840.10008.1.1")
CLASSES = {
    "seg": uid.SegmentationStorage,
    "sr": uid.Comprehensive3DSRStorage,
    "pdf": uid.EncapsulatedPDFStorage,
    "images": uid.SecondaryCaptureImageStorage,
}
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
"""Each has a context of its own, or a PACS that takes both might choose the implicit one."""
TRANSIENT, PRESENTATION_PROVIDER = 2, 3
"""The result and the source with which a busy node rejects (PS3.8 table 9-21)."""
BUSY = "The PACS is busy, and rejected the association for now."
UNREACHABLE = "The PACS cannot be reached, or did not answer as a DICOM node."
NO_TLS = "The PACS cannot be reached, or TLS failed: check both sides' certificates."
REJECTED = "The PACS rejected the association. It must know the AE title {} and be called {}."
NO_CLASS = "The PACS takes none of the kinds of object that were offered."
NO_ANSWER = "The PACS broke off, or did not answer in time."


@contextmanager
def connected(to: Destination, settings: SendSettings) -> Iterator[Store]:
    """Hold an association for the block, and open another if the PACS ends it over one object.

    Raises TryLaterError or ServerError without one.
    """
    classes = [CLASSES[kind] for kind in settings.objects]
    with ExitStack() as held:
        association = held.enter_context(_associated(to, settings, classes))
        has_ended = False

        def store(dataset: Dataset) -> None:
            nonlocal association, has_ended
            if has_ended or not association.is_established:
                held.close()
                association = held.enter_context(_associated(to, settings, classes))
            status = _status_of_storing(association, dataset)
            has_ended = status is None
            if status is None:
                raise RefusedError(BROKE_OFF)
            if status != DUPLICATE and code_to_category(status) not in ("Success", "Warning"):
                raise RefusedError.of(status)

        yield store


def check(to: Destination, settings: SendSettings) -> list[str]:
    """Send a C-ECHO, and return the kinds of object it would refuse. Raises as `connected`."""
    wanted = {kind: each for kind, each in CLASSES.items() if kind in settings.objects}
    with _associated(to, settings, [VERIFICATION, *wanted.values()]) as association:
        taken = _taken(association)
        if VERIFICATION in taken and association.send_c_echo().get("Status") != 0:
            raise TryLaterError(NO_ANSWER)
    if taken == {VERIFICATION}:
        raise TryLaterError(NO_CLASS)
    return [kind for kind, each in wanted.items() if each not in taken]


@contextmanager
def _associated(
    to: Destination, settings: SendSettings, classes: Sequence[uid.UID]
) -> Iterator[Association]:
    ae = AE(settings.ae_title)
    ae.connection_timeout = ae.acse_timeout = settings.timeout_seconds
    ae.dimse_timeout = ae.network_timeout = settings.timeout_seconds
    for each in classes:
        for syntax in SYNTAXES:
            ae.add_requested_context(each, syntax)
    tls = (settings.tls(), to.host) if to.has_tls else None
    opened = (evt.EVT_CONN_OPEN, lambda event: guard(event.assoc, settings.timeout_seconds))
    try:
        association = ae.associate(
            to.host, to.port, ae_title=to.ae_title, tls_args=tls, evt_handlers=[opened]
        )
    except OSError as error:
        raise TryLaterError(UNREACHABLE) from error
    if association.is_rejected:
        unknown = REJECTED.format(settings.ae_title, to.ae_title)
        raise TryLaterError(BUSY if _is_busy(association) else unknown)
    if not association.is_established:
        unreachable = NO_TLS if tls else UNREACHABLE
        raise TryLaterError(NO_CLASS if association.rejected_contexts else unreachable)
    try:
        yield association
    finally:
        association.release()


def _taken(association: Association) -> set[uid.UID | None]:
    return {context.abstract_syntax for context in association.accepted_contexts}


def _is_busy(rejected: Association) -> bool:
    answer = rejected.acceptor.primitive
    if answer is None:
        return False
    return answer.result == TRANSIENT or answer.result_source == PRESENTATION_PROVIDER


def _status_of_storing(association: Association, dataset: Dataset) -> int | None:
    """Send one object. Return None if the association ended before an answer."""
    if dataset.SOPClassUID not in _taken(association):
        return CLASS_NOT_SUPPORTED
    try:
        status: int | None = association.send_c_store(dataset).get("Status")
    except RuntimeError:
        return None
    return status
