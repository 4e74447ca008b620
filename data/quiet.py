"""Keeping what libraries say about a file out of the logs, since they quote names and IDs."""

import logging
import warnings

UNHEARD = ("pydicom", "pynetdicom", "dicomweb_client", "urllib3", "httpx2", "python_multipart")


def silence_libraries() -> None:
    """This holds for the whole process, so the Python interface never calls it."""
    logging.getLogger("pydicom").disabled = True
    logging.getLogger("pydicom").propagate = False
    for name in ("highdicom", "nibabel.global", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for name in UNHEARD:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="pydicom|highdicom|pynetdicom|dicomweb_client")
    warnings.filterwarnings("ignore", message=".*person name|.*decompression bomb")
