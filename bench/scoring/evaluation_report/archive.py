"""Evaluating an uploaded zip. It stays in memory, and no path may lead out of it."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from candidscan.bench.running.jobs import Workers
from candidscan.bench.scoring.evaluate import Options, evaluate
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport
from candidscan.bench.scoring.evaluation_report.page import report_body
from candidscan.bench.scoring.evaluation_report.results import Evaluation
from candidscan.bench.scoring.inputs.candidates import mask_columns
from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.inputs.memory import MemoryPath
from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_FILES
from candidscan.data.readers.files import InputFile, Unpacker, is_system_litter
from candidscan.data.tables.manifest import Case, read_manifest
from candidscan.data.tables.spreadsheet import WORKBOOK_SUFFIXES
from candidscan.data.tables.table import read_table

MANIFEST, PREDICTIONS, AGAINST = "manifest.csv", "predictions.csv", "against.csv"
MOST_CASES = MAX_FILES
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

# Further zips wait, which leaves the processor to the scans.
_threads = ThreadPoolExecutor(2, thread_name_prefix="evaluate")


@dataclass(frozen=True)
class EvaluatedZip:
    report: EvaluationReport
    body: str
    """The report as HTML."""
    files: dict[str, bytes]
    """What `candidscan evaluate` writes, by name."""


def evaluate_zip(upload: InputFile, options: Options, workers: Workers) -> EvaluatedZip:
    """Evaluate the predictions in an uploaded zip against its manifest.

    Raises UnreadableError, whose paths are those inside the zip.
    """
    try:
        scored = _evaluate(upload, replace(options, most_cases=MOST_CASES), workers)
    except UnreadableError as error:
        raise UnreadableError(*map(options.worded, error.args)) from error
    files = {name: content for name, content in scored.files().items() if "/" not in name}
    return EvaluatedZip(scored.report, report_body(scored.report, scored.charts), files)


def _evaluate(upload: InputFile, options: Options, workers: Workers) -> Evaluation:
    root, files = _open(upload)
    manifest, predictions, against = (
        _only(upload, files, name) for name in (MANIFEST, PREDICTIONS, AGAINST)
    )
    if not manifest or not predictions:
        name = PREDICTIONS if manifest else MANIFEST
        raise UnreadableError(upload.name, f"it holds no {name}, nor a workbook of that name")
    tables = (path for path in files if path.suffix.lower() in TABLE_SUFFIXES)
    if unused := [x.relative_to(root) for x in tables if x not in (manifest, predictions, against)]:
        note = f"Tables in the zip that are not used: {listed(unused)}."
        options = replace(options, notes=(*options.notes, note))
    cases = read_manifest(manifest, needs_images=False)
    for case in cases:
        _keep_inside(root, manifest, case.case_id, case.files.values())
    for table in filter(None, (predictions, against)):
        rows = read_table(table, ["case_id"])
        columns = mask_columns(rows) if rows else []
        for row in rows:
            _keep_inside(root, table, row.text("case_id"), filter(None, map(row.file, columns)))
    return evaluate(cases, [predictions, *filter(None, [against])], options, workers=workers)


def unpack_cases(upload: InputFile, folder: Path) -> list[Case]:
    """Unpack a zip into `folder`, and return its manifest's cases. Raises UnreadableError."""
    root, files = _open(upload)
    manifest = _only(upload, files, MANIFEST)
    if manifest is None:
        raise UnreadableError(upload.name, f"it holds no {MANIFEST}, nor a workbook of that name")
    for file in files:
        path = folder.joinpath(*file.relative_to(root).parts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read_bytes())
        except OSError as error:
            raise UnreadableError(str(path), f"cannot be unpacked ({error.strerror})") from error
    manifest = folder.joinpath(*manifest.relative_to(root).parts)
    cases = read_manifest(manifest)
    for case in cases:
        _keep_inside(folder, manifest, case.case_id, case.files.values())
    return cases


def _open(upload: InputFile) -> tuple[Path, list[Path]]:
    members = {
        each.name.removeprefix(f"{upload.name}/").replace("\\", "/"): each
        for each in Unpacker().members(upload)
        if not is_system_litter(each.name)
    }
    root = MemoryPath.folder(members)
    for name in members:
        _keep_inside(root, Path(upload.name), name, [root / name])
    return root, [root / name for name in members]


def _only(upload: InputFile, files: list[Path], name: str) -> Path | None:
    """Return the table of this name, as text or as a workbook, if the zip holds it."""
    named = [path for path in files if path.name.lower().partition(".")[0] == Path(name).stem]
    found = [path for path in named if path.suffix.lower() in TABLE_SUFFIXES]
    found = found or [path for path in named if path.suffix.lower() == ".txt"]
    if len(found) > 1:
        names = " or ".join(sorted({path.name for path in found}))
        raise UnreadableError(upload.name, f"it holds {len(found)} files named {names}; keep one")
    if named and not found:
        raise UnreadableError(upload.name, f"{named[0].name} is no CSV table or workbook")
    return found[0] if found else None


def _keep_inside(root: Path, table: Path, name: str, paths: Iterable[Path]) -> None:
    for path in paths:
        if "\0" in str(path) or not Path(os.path.normpath(str(path))).is_relative_to(str(root)):
            cause = (
                f"a path of {name!r} leads out of the zip; paths must be relative and stay in it"
            )
            raise UnreadableError(str(table), cause)


class ZipRun:
    """Starts at once. `outcome` is the future of `evaluate_zip`."""

    def __init__(self, upload: InputFile, options: Options) -> None:
        self.upload, self.options = upload, options
        self.progress = 0.0
        """The share of the current model's cases that is scored."""
        self._stopped = threading.Event()
        self.outcome = _threads.submit(evaluate_zip, upload, options, Workers(track=self._track))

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
