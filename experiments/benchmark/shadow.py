"""How much a model in shadow slows the serving answer.

The worst case is timed: each upload arrives while the shadow model is at work on the one before.
Uploads with and without it take turns, so that a change in the machine's load falls on both.
"""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx
from sqlmodel import select

from candidscan.data.readers.files import InputFile, files_under
from candidscan.experiments.benchmark.sample_uploads import built_in_uploads, study_upload
from candidscan.models.bundle import WEIGHTS_FILE, Bundle, weights_hash, write_card
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import SiteError
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.worker import run_job
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobKind, JobState, Role
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, track

WORKER, UPLOADER = "benchmark", User("benchmark", Role.GUEST)
STUDY_SLICES = 25
HEAD_START = (0.2, 0.6)
"""The shadow model starts this share of an upload's time before the next upload does."""


@dataclass(frozen=True)
class Slowdown:
    input: str
    alone_s: float
    with_shadow_s: float
    """Like `alone_s`, the median time from the start of an upload's job to its stored result."""
    slowdown: float
    """The median, over the pairs of runs, of the share by which the second took longer."""
    pairs: int
    overlapped: int
    """In how many pairs the shadow model was still at work when the upload's job began."""

    def __str__(self) -> str:
        return (
            f"{self.input}: median {self.alone_s:.2f} s alone, and {self.with_shadow_s:.2f} s with "
            f"a model in shadow: {self.slowdown:+.1%}. That model was at work in "
            f"{self.overlapped} of {self.pairs} runs."
        )


def run_shadow_benchmark(paths: list[Path], *, repeats: int, as_json: bool) -> None:
    uploads = {str(path): files_under(path) for path in paths} or built_in_uploads() | {
        f"study of 4 series of {STUDY_SLICES} slices": study_upload(STUDY_SLICES)
    }
    with tempfile.TemporaryDirectory() as home:
        records = Settings(home=Path(home), database_url=None, key_file=None).records()
        twin = _twin(records.pipeline.tumour.bundle, Path(home) / "twin")
        records.models.take_in(OPERATOR, twin)
        for name, files in uploads.items():
            found = _measure(records, twin.card.short_name, name, files, repeats)
            if as_json:
                print_json(asdict(found))
            else:
                print_lines(str(found))


def _twin(bundle: Bundle, folder: Path) -> Bundle:
    """Return the same network under another hash, so that it costs as much as the serving one."""
    folder.mkdir()
    network = onnx.load(bundle.weights)
    network.doc_string += " (in shadow)"
    onnx.save(network, folder / WEIGHTS_FILE)
    write_card(folder, bundle.card.model_copy(update={"weights_sha256": weights_hash(folder)}))
    return Bundle.open(folder)


def _measure(
    records: Records, model: str, name: str, files: list[InputFile], repeats: int
) -> Slowdown:
    def queued() -> Job:
        return records.inbox.take_upload(UPLOADER, Order(), files)

    _timed(records, queued())
    if not _answer_in_shadow(records):  # which also warms both processes up
        raise SiteError(f"{name}: the tumour model reads no series of it.")
    _timed(records, queued())
    alone, beside, overlapped, draws = [], [], 0, random.Random(0)
    with ThreadPoolExecutor(1) as background:
        for _ in track(range(repeats), "Pairs of runs", repeats):
            records.models.retire(OPERATOR, model)
            alone.append(_timed(records, queued()))
            records.models.shadow(OPERATOR, model)
            job, shadowing = queued(), background.submit(_answer_in_shadow, records)
            time.sleep(draws.uniform(*HEAD_START) * alone[-1])
            overlapped += not shadowing.done()
            beside.append(_timed(records, job))
            shadowing.result()
    _answer_in_shadow(records)
    if problem := records.models.registry.lineup().named(model).problem:
        raise SiteError(f"The model in shadow was set aside: {problem}.")
    ratio = statistics.median(slow / quick for quick, slow in zip(alone, beside, strict=True))
    figures = (statistics.median(alone), statistics.median(beside), ratio - 1)
    alone_s, with_shadow_s, slowdown = (round(each, 3) for each in figures)
    return Slowdown(name, alone_s, with_shadow_s, slowdown, repeats, overlapped)


def _timed(records: Records, job: Job) -> float:
    start = time.perf_counter()
    run_job(records, WORKER, job.id, job.turn)
    seconds = time.perf_counter() - start
    records.jobs.await_success(UPLOADER, records.jobs.get(UPLOADER, job.id) or job)
    return seconds


def _answer_in_shadow(records: Records) -> int:
    """Run the jobs that wait for the model in shadow, and return their number."""
    query = select(Job).filter_by(kind=JobKind.SHADOW, state=JobState.WAITING)
    with records.database.session() as session:
        waiting = session.exec(query).all()
    for job in waiting:
        run_job(records, WORKER, job.id, job.turn)
    return len(waiting)
