"""Giving freed memory back to the system."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """After work on large arrays.

    Python collects cycles by their number and not their size, and a matplotlib figure is one that
    holds a scan. And glibc would keep a process as large as it has ever been.
    """
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
