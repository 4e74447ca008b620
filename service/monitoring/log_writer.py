"""Writing to standard error without depending on whoever reads it."""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue

STDERR = 2
MOST_LINES, PATIENCE_SECONDS = 5000, 1


class LogWriter:
    """A full pipe holds up only its own thread. Lines beyond the limit are counted and dropped."""

    def __init__(self) -> None:
        self.dropped = 0
        self._lines: SimpleQueue[tuple[str, threading.Event]] = SimpleQueue()
        self._is_stalled = False
        threading.Thread(target=self._keep_writing, daemon=True).start()

    def write(self, line: str, *, wait: bool) -> None:
        """With `wait`, the line is out even if the process ends next, unless nobody reads."""
        if self._lines.qsize() >= MOST_LINES:
            self.dropped += 1
            return
        self._lines.put((line, written := threading.Event()))
        if wait and not self._is_stalled:
            self._is_stalled = not written.wait(PATIENCE_SECONDS)

    def _keep_writing(self) -> None:
        while True:
            line, written = self._lines.get()
            # Not through sys.stderr, whose lock the interpreter needs in order to exit.
            with suppress(OSError):
                os.write(STDERR, f"{line}\n".encode(errors="replace"))
            self._is_stalled = False
            written.set()
