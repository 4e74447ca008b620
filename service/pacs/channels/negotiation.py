"""Which SOP classes and transfer syntaxes a sender is granted."""

from collections.abc import Iterable

from pydicom import uid
from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
)
DATED = (uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian)
"""Lossless too, but the first drops the types of private tags and the second is retired."""
LOSSY = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
)
DECODED = (*LOSSLESS, *DATED, *LOSSY)
MR_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.EnhancedMRColorImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
)


def is_storage(sop_class: UID) -> bool:
    """Whether a class is for storage. Private and newer ones count, so that no route jams."""
    service = uid_to_service_class(sop_class)
    is_unknown = service is ServiceClass and (not sop_class.keyword or "Storage" in sop_class.name)
    return is_unknown or issubclass(service, StorageServiceClass)


def negotiate(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """Narrow each proposed context to its best syntax, and return the contexts to support.

    Among equals a context's own order holds, since a sender names first what it need not convert.
    pynetdicom has only one order for all the contexts of a class.
    """
    chosen: dict[UID, list[UID]] = {}
    for context in proposed:
        sop_class = UID(context.abstract_syntax or "")
        if is_storage(sop_class) or uid_to_service_class(sop_class) is VerificationServiceClass:
            taken = (each for each in context.transfer_syntax if _is_taken(sop_class, each))
            best = sorted(taken, key=_rank)[:1]
            chosen.setdefault(sop_class, [uid.ImplicitVRLittleEndian]).extend(best)
            if best:
                context.transfer_syntax = [*best]
    return [build_context(sop_class, [*syntaxes]) for sop_class, syntaxes in chosen.items()]


def _is_taken(sop_class: UID, syntax: UID) -> bool:
    """MRI in another syntax is declined, so that the PACS converts it. Nothing else may jam."""
    return syntax in (DECODED if sop_class in MR_CLASSES else uid.AllTransferSyntaxes)


def _rank(syntax: UID) -> list[bool]:
    return [syntax not in group for group in (LOSSLESS, DATED, LOSSY)]
