"""A process's peak memory, which each system reports in its own way."""

import sys


def peak_mb() -> int:
    """Of this process so far."""
    if sys.platform == "win32":
        import psutil

        return round(psutil.Process().memory_info().peak_wset / 1e6)
    import resource

    return maxrss_mb(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def maxrss_mb(maxrss: int) -> int:
    """macOS counts it in bytes, and Linux in kibibytes."""
    return round(maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
