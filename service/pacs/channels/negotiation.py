"""Which SOP classes and transfer syntaxes a sender is granted."""

from collections import defaultdict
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


def granted(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """Return for each class the proposed syntaxes that are taken, best first.

    Among equals the sender's order holds, since it names first what it need not convert.
    """
    offers: dict[UID, dict[UID, None]] = defaultdict(dict)
    for context in proposed:
        offers[UID(context.abstract_syntax or "")] |= dict.fromkeys(context.transfer_syntax)
    contexts = []
    for sop_class, syntaxes in offers.items():
        if is_storage(sop_class) or uid_to_service_class(sop_class) is VerificationServiceClass:
            taken = sorted((each for each in syntaxes if _is_taken(sop_class, each)), key=_rank)
            contexts.append(build_context(sop_class, [*taken, uid.ImplicitVRLittleEndian]))
    return contexts


def _is_taken(sop_class: UID, syntax: UID) -> bool:
    """MRI in another syntax is declined, so that the PACS converts it. The rest is only counted."""
    return syntax in (DECODED if sop_class in MR_CLASSES else uid.AllTransferSyntaxes)


def _rank(syntax: UID) -> list[bool]:
    return [syntax not in group for group in (LOSSLESS, DATED, LOSSY)]
