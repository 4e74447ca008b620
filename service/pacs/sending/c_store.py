"""Sending by C-STORE, as a storage SCU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.pacs.sending.destination import (
    CLASS_NOT_SUPPORTED,
    DUPLICATE,
    Destination,
    RefusedError,
    Store,
)
from candidscan.service.pacs.sending.settings import SendSettings

VERIFICATION = uid.UID("1.2.840.10008.1.1")
CLASSES = {
    "seg": uid.SegmentationStorage,
    "sr": uid.Comprehensive3DSRStorage,
    "pdf": uid.EncapsulatedPDFStorage,
    "images": uid.SecondaryCaptureImageStorage,
}
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
UNREACHABLE = "The PACS cannot be reached, or did not answer as a DICOM node."
NO_TLS = "The PACS cannot be reached, or TLS failed: check both sides' certificates."
REJECTED = "The PACS rejected the association. It must know the AE title {} and be called {}."
NO_CLASS = "The PACS takes none of the kinds of object that were offered."
NO_ANSWER = "The PACS broke off, or did not answer in time."


@contextmanager
def connected(to: Destination, settings: SendSettings) -> Iterator[Store]:
    """Hold one association for the block. Raises TryLaterError or ServerError without one."""
    with _associated(to, settings, [CLASSES[kind] for kind in settings.objects]) as association:
        yield partial(_store, association)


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
        ae.add_requested_context(each, SYNTAXES)
    tls = (settings.tls(), to.host) if to.has_tls else None
    try:
        association = ae.associate(to.host, to.port, ae_title=to.ae_title, tls_args=tls)
    except OSError as error:
        raise TryLaterError(UNREACHABLE) from error
    if association.is_rejected:
        raise TryLaterError(REJECTED.format(settings.ae_title, to.ae_title))
    if not association.is_established:
        unreachable = NO_TLS if tls else UNREACHABLE
        raise TryLaterError(NO_CLASS if association.rejected_contexts else unreachable)
    try:
        yield association
    finally:
        association.release()


def _taken(association: Association) -> set[uid.UID | None]:
    return {context.abstract_syntax for context in association.accepted_contexts}


def _store(association: Association, dataset: Dataset) -> None:
    if dataset.SOPClassUID not in _taken(association):
        raise RefusedError.of(CLASS_NOT_SUPPORTED)
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError as error:  # the association has ended
        raise TryLaterError(NO_ANSWER) from error
    if status is None:
        raise TryLaterError(NO_ANSWER)
    if status != DUPLICATE and code_to_category(status) not in ("Success", "Warning"):
        raise RefusedError.of(status)
