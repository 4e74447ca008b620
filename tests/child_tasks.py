"""Tasks for a child process, in a module that is quick to import."""

import os
import signal
import time


def die(_progress):
    os.kill(os.getpid(), signal.SIGKILL)


def plod(progress):
    while True:
        until = time.process_time() + 0.05
        while time.process_time() < until:
            pass
        progress(1, 2)


def three_steps(progress):
    for done in (1, 2, 3):
        progress(done, 3)
    return os.nice(0)
