"""Settings of the whole process: what libraries may log, and giving memory back to the system."""

import ctypes
import gc
import logging
import platform
import warnings

UNHEARD = ("pydicom", "pynetdicom", "dicomweb_client", "urllib3", "httpx2", "python_multipart")

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
LARGE_BLOCK_BYTES = 4 * 1024**2

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def silence_libraries() -> None:
    """Keep libraries from logging or warning about a file, since they quote names and IDs.

    This holds for the whole process, so the Python interface never calls it.
    """
    logging.getLogger("pydicom").disabled = True
    logging.getLogger("pydicom").propagate = False
    for name in ("highdicom", "nibabel.global", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for name in UNHEARD:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="pydicom|highdicom|pynetdicom|dicomweb_client")
    warnings.filterwarnings("ignore", message=".*person name|.*decompression bomb")


def release_freed_memory() -> None:
    """Give freed memory back to the system, after work on large arrays.

    Python collects cycles by their number and not their size, and a matplotlib figure is one that
    holds a scan. And glibc would keep a process as large as it has ever been.
    """
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def release_large_blocks_at_once() -> None:
    """Have glibc keep no large block that was freed. Call it before any thread starts.

    It would keep up to 64 MB for each thread, and a receiver has two for each association.
    """
    if _GLIBC:
        _GLIBC.mallopt(M_ARENA_MAX, 1)
        _GLIBC.mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
        _GLIBC.mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES)
