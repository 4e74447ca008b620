"""What a thread has freed must go back to the system, or a long-running process only grows."""

import os
import platform
import subprocess
import sys

import pytest

from candidscan.service.jobs.supervision import ONE_HEAP

WORK_IN_A_THREAD = """
import threading, psutil
from candidscan.data import process

def work(size=20_000_000):
    for _ in range(3):
        picture = b"x" * size
        del picture
        {after_each}

{at_start}
before = psutil.Process().memory_info().rss
thread = threading.Thread(target=work)
thread.start()
thread.join()
print((psutil.Process().memory_info().rss - before) >> 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It is about glibc's heaps")
@pytest.mark.parametrize(
    ("environment", "at_start", "after_each"),
    [
        (ONE_HEAP, "", "process.release_freed_memory()"),
        ({}, "process.release_large_blocks_at_once()", ""),
    ],
    ids=["worker", "receiver"],
)
def test_a_process_does_not_keep_what_a_thread_has_freed(environment, at_start, after_each):
    script = WORK_IN_A_THREAD.format(at_start=at_start, after_each=after_each)
    grown_mb = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    assert int(grown_mb) < 5
