"""Child processes for other people's networks, with limits on their time and memory.

Nothing can stop a network inside ONNX Runtime, or take its memory back, but ending its process.
"""

import math
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any, NamedTuple, Self, TypeVar

import psutil

from candidscan.data.errors import CandidScanError
from candidscan.data.process import release_freed_memory, silence_libraries
from candidscan.models.bundle import BundleError

Outcome = TypeVar("Outcome")
Progress = Callable[[int, int], None]
Task = Callable[[Progress], Outcome]
"""It must pickle, and call its argument after each step with the steps done and those in all."""

STEP_SECONDS, MEMORY_MB = 90, 4000
STUDY_TO_STEP = 20
"""A whole study may take so many times the limit of one step."""
BYTES_PER_VOXEL = 24
"""What the pipeline itself needs for a scan, which does not count against the model."""
LOOK_SECONDS, START_SECONDS, IDLE_SECONDS = 0.05, 120, 1800
LOW_PRIORITY = getattr(psutil, "IDLE_PRIORITY_CLASS", 15)
BYTES_PER_MB = 1_000_000
FIRST_TO_BE_KILLED = Path("/proc/self/oom_score_adj"), "1000"


@dataclass(frozen=True)
class ModelLimits:
    step_seconds: float = STEP_SECONDS
    """For one slice or window. The time in which it waits for a processor does not count."""
    memory_mb: int = MEMORY_MB
    """On top of what the process held when the task began, and of `scans_mb`."""
    low_priority: bool = True
    total_seconds: float = math.inf
    scans_mb: int = 0

    def for_study(self, voxels: int) -> Self:
        """Return the limits for answering one study of this size."""
        scans_mb = BYTES_PER_VOXEL * voxels // BYTES_PER_MB
        return replace(self, total_seconds=STUDY_TO_STEP * self.step_seconds, scans_mb=scans_mb)


class _CrashedError(BundleError):
    pass


class _Step(NamedTuple):
    done: int
    total: int


class _Ending(NamedTuple):
    outcome: Any = None
    error: Exception | None = None


def run_confined(
    task: Task[Outcome],
    limits: ModelLimits,
    *,
    progress: Progress | None = None,
    may_go_on: Callable[[], bool] = lambda: True,
) -> Outcome:
    """Run a task in a child process. Raises BundleError if it crashes, hangs or is too large.

    After each step it is held until `may_go_on`, which is asked all along and may raise to end it.
    The task's own CandidScanError or OSError is raised here.
    """
    idle = _IDLE_CHILDREN[limits.low_priority]
    try:
        child = idle.get_nowait()
    except Empty:
        child = _Child()
    try:
        return child.run(task, limits, progress, may_go_on)
    except _CrashedError:  # once can be another's doing, such as a service manager's
        return child.run(task, limits, progress, may_go_on)
    finally:
        idle.put(child)


class _Child:
    """One process takes task after task, since starting takes longer than most of them."""

    def __init__(self) -> None:
        self._process: multiprocessing.process.BaseProcess | None = None

    def run(
        self,
        task: Task[Outcome],
        limits: ModelLimits,
        progress: Progress | None,
        may_go_on: Callable[[], bool],
    ) -> Outcome:
        process = self._process
        if process is None or not process.is_alive():
            process = self._start(limits)
        try:
            meter = _Meter(process.pid, limits)
            ending = self._watch(task, meter, progress, may_go_on)
            if meter.memory_mb() > limits.memory_mb / 2:
                _end(process)  # or the next model would have its own share on top of this
        except (EOFError, ConnectionError, psutil.NoSuchProcess) as error:
            _end(process)
            raise _CrashedError(f"its process crashed (exit code {process.exitcode})") from error
        except BaseException:
            _end(process)
            raise
        if ending.error:
            raise ending.error
        outcome: Outcome = ending.outcome
        return outcome

    def _start(self, limits: ModelLimits) -> multiprocessing.process.BaseProcess:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        if limits.low_priority:
            with suppress(psutil.AccessDenied):  # it has inherited an even lower one
                psutil.Process(self._process.pid).nice(LOW_PRIORITY)
        return self._process

    def _watch(
        self,
        task: Task[Any],
        meter: "_Meter",
        progress: Progress | None,
        may_go_on: Callable[[], bool],
    ) -> _Ending:
        self._pipe.send((Path.cwd(), task))
        is_held = False
        while True:
            message = self._pipe.recv() if self._pipe.poll(LOOK_SECONDS) else None
            if isinstance(message, _Ending):
                return message
            meter.check()
            if progress and message and message.total:
                progress(*message)
            is_held, is_free = is_held or message is not None, may_go_on()
            if is_held:
                meter.start_step()
            if is_held and is_free:
                self._pipe.send(None)
                is_held = False


_IDLE_CHILDREN: dict[bool, LifoQueue[_Child]] = {True: LifoQueue(), False: LifoQueue()}
"""By whether they have low priority, which a process cannot give up."""


def _end(process: multiprocessing.process.BaseProcess) -> None:
    process.kill()
    process.join()


class _Meter:
    """Counts only the time in which a process runs or is stuck, as a busy machine is no fault."""

    def __init__(self, pid: int | None, limits: ModelLimits) -> None:
        self._process, self._limits = psutil.Process(pid), limits
        self._cpu_seconds, self._ran_at = self._read_cpu_seconds(), time.monotonic()
        self._step_seconds, self._total_seconds = 0.0, 0.0
        self._mb_at_start: float | None = None

    def start_step(self) -> None:
        """The model is charged for nothing that came before the first step."""
        if self._mb_at_start is None:
            self._mb_at_start, self._total_seconds = self.memory_mb(), 0.0
        self._step_seconds, self._ran_at = 0.0, time.monotonic()

    def check(self) -> None:
        """Raise BundleError if the process is past a limit."""
        limits, moment, cpu_seconds = self._limits, time.monotonic(), self._read_cpu_seconds()
        if cpu_seconds > self._cpu_seconds:
            running = min(cpu_seconds - self._cpu_seconds, moment - self._ran_at)
            self._step_seconds += running
            self._total_seconds += running
            self._cpu_seconds, self._ran_at = cpu_seconds, moment
        most_seconds = START_SECONDS if self._mb_at_start is None else limits.step_seconds
        if max(self._step_seconds, moment - self._ran_at) > most_seconds:
            raise BundleError(f"it hung, with no progress for {most_seconds:g} seconds")
        if self._mb_at_start is None:
            return
        if self._total_seconds > limits.total_seconds:
            raise BundleError(f"it ran for over {limits.total_seconds:,g} seconds on one study")
        if self.memory_mb() - self._mb_at_start - limits.scans_mb > limits.memory_mb:
            raise BundleError(f"it took more than {limits.memory_mb:,} MB of memory")

    def memory_mb(self) -> float:
        return float(self._process.memory_info().rss / BYTES_PER_MB)

    def _read_cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return float(times.user + times.system)


def _serve(pipe: Connection) -> None:
    """The child's whole life. It ends with its parent, or when it has had no task for a while."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(OSError):  # only Linux has it
        Path.write_text(*FIRST_TO_BE_KILLED)
    silence_libraries()
    warnings.simplefilter("ignore")

    def progress(done: int, total: int) -> None:
        pipe.send(_Step(done, total))
        pipe.recv()

    with suppress(EOFError, ConnectionError):
        while pipe.poll(IDLE_SECONDS):
            folder, task = pipe.recv()
            pipe.send(_attempt(folder, task, progress))
            del task  # it holds the scans
            release_freed_memory()


def _attempt(folder: Path, task: Task[Any], progress: Progress) -> _Ending:
    try:
        os.chdir(folder)
        progress(0, 0)  # the libraries are loaded, so the time is now the model's
        return _Ending(task(progress))
    except (CandidScanError, OSError) as error:
        return _Ending(error=error)
    except MemoryError:
        return _Ending(error=BundleError("it ran out of memory"))
    except Exception as error:  # a library's message can quote a header
        return _Ending(error=BundleError(f"it failed unexpectedly ({type(error).__name__})"))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)
