"""A PDF as a DICOM Encapsulated PDF (PS3.3 A.45.1)."""

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from candidscan.inference.product import NAME
from candidscan.inference.wording import AUTOMATIC


def encapsulated_pdf(pdf: bytes) -> Dataset:
    """Not yet filed under a patient, a study or a series number."""
    dataset = hd.SOPClass(
        study_instance_uid=hd.UID(),
        series_instance_uid=hd.UID(),
        series_number=1,
        sop_instance_uid=hd.UID(),
        sop_class_uid=EncapsulatedPDFStorage,
        instance_number=1,
        modality="DOC",
        manufacturer=NAME,
        transfer_syntax_uid=ExplicitVRLittleEndian,
    )
    dataset.ConversionType, dataset.BurnedInAnnotation = "WSD", "YES"
    dataset.AcquisitionDateTime, dataset.ConceptNameCodeSequence = None, []
    dataset.DocumentTitle, dataset.VerificationFlag = f"{NAME}: {AUTOMATIC}", "UNVERIFIED"
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    dataset.EncapsulatedDocumentLength = len(pdf)
    return dataset
