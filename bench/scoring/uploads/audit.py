"""The evaluation of an upload, in a thread that a page can watch and stop."""

import io
import threading
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from candidscan.bench.running.jobs import Workers
from candidscan.bench.scoring.evaluate import Options, evaluate
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport
from candidscan.bench.scoring.inputs.candidates import mask_columns
from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.uploads.archive import TABLE_SUFFIXES, keep_inside
from candidscan.bench.scoring.uploads.choices import Upload
from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.limits import MAX_FILES
from candidscan.data.tables.table import Row, read_table

MOST_CASES, MOST_MODELS = MAX_FILES, 20

# Further uploads wait, which leaves the processor to the scans.
_threads = ThreadPoolExecutor(2, thread_name_prefix="evaluate")


@dataclass(frozen=True)
class Request:
    """Raises OptionError where the reference is also a prediction."""

    upload: Upload
    reference: str
    predictions: tuple[str, ...]
    """Empty where the options name the columns of the reference's table that hold them."""
    options: Options

    def __post_init__(self) -> None:
        if self.reference in self.predictions:
            raise OptionError(f"{self.reference} cannot be both the reference and a prediction")


@dataclass(frozen=True)
class Audit:
    report: EvaluationReport
    body: str
    """The report as HTML."""
    files: dict[str, bytes]
    """What `candidscan evaluate` writes, by name."""
    archive: bytes
    """All of the files as one zip."""


def audit(request: Request, workers: Workers) -> Audit:
    """Evaluate an upload. Raises OptionError, and UnreadableError with the upload's own paths."""
    upload, options = request.upload, replace(request.options, most_cases=MOST_CASES)
    chosen = (request.reference, *request.predictions)
    tables = (name for name, path in upload.tables.items() if path.suffix.lower() in TABLE_SUFFIXES)
    if unused := [name for name in tables if name not in chosen]:
        note = f"Uploaded tables that are not used: {listed(unused)}."
        options = replace(options, notes=(*options.notes, note))
    try:
        for name in filter(upload.tables.__contains__, chosen):
            _check_paths(upload, upload.tables[name], options)
    except UnreadableError as error:
        raise UnreadableError(*map(options.worded, error.args)) from error
    reference, *models = (upload.choices[name] for name in chosen)
    scored = evaluate(reference, models, options, workers=workers)
    files, packed = scored.files(), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Audit(scored.report, scored.html(whole=False), files, packed.getvalue())


def _check_paths(upload: Upload, table: Path, options: Options) -> None:
    """Refuse a path that leads out of the upload, whose file would otherwise count as lost."""
    layout, rows = options.layout, list[Row]()
    with suppress(UnreadableError):  # the evaluation names the cause
        rows = read_table(table, [layout.truth_column or "case_id"])
    if not rows:
        return
    # A table of labels often names pictures that stayed on its author's machine.
    columns = {"uncertain", *["image"] * upload.has_images, *mask_columns(rows)}
    columns |= {layout.truth_column, *layout.prediction_columns}
    for row in rows:
        paths = filter(None, map(row.file, columns))
        keep_inside(upload.root, table, row.text("case_id") or f"line {row.line}", paths)


class AuditRun:
    """Starts at once. `outcome` is the future of `audit`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.progress = 0.0
        """The share of the current model's cases that is scored."""
        self._stopped = threading.Event()
        self.outcome = _threads.submit(audit, request, Workers(track=self._track))

    def stop(self) -> None:
        """Stop once the case at hand is scored."""
        self._stopped.set()
        self.outcome.cancel()

    def _track(self, items: Iterable[Any], _title: str, total: int) -> Iterator[Any]:
        for done, item in enumerate(items, start=1):
            if self._stopped.is_set() or not threading.main_thread().is_alive():
                raise CancelledError
            self.progress = done / total
            yield item
