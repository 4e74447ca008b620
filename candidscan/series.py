"""What `inspect` and `analyze` do with each series that they are given."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from candidscan.terminal import print_json, print_lines, progress_bars, tell
from data.errors import UnreadableError
from data.facts import SeriesFacts
from data.masks import write_mask
from data.reading import read_path
from data.scan import Scan
from data.vocabulary import Sequence
from inference.analysis import Analysis
from inference.pipeline import Pipeline
from inference.tumour import Progress
from inference.wording import headline, lesion_words, score_words, series_words

Handler = Callable[[Scan, Progress], None]


def for_each_scan(paths: list[Path], handle: Handler) -> bool:
    """Whether everything could be read. A bad file is named, and the others go on."""
    all_read = True
    with progress_bars(transient=True) as bars:
        slices = bars.add_task("Slices", visible=False)

        def progress(done: int, total: int) -> None:
            bars.update(slices, completed=done, total=total, visible=done < total)

        for path in bars.track(paths, description="Inputs"):
            for reading in read_path(path):
                if isinstance(reading, Scan):
                    handle(reading, progress)
                else:
                    tell(reading)
                    all_read = all_read and not isinstance(reading, UnreadableError)
    return all_read


def inspector(*, as_json: bool) -> Handler:
    def handle(scan: Scan, _progress: Progress) -> None:
        facts = SeriesFacts.of(scan)
        if as_json:
            print_json(_fields(scan, facts))
        else:
            values = f"{facts.modality or facts.file_kind}, values {facts.min:g} to {facts.max:g}"
            print_lines(_title(scan), *_indent(series_words(facts), values, *facts.warnings))

    return handle


def analyzer(
    pipeline: Pipeline, *, sequence: Sequence | None, out: Path | None, as_json: bool
) -> Handler:
    def handle(scan: Scan, progress: Progress) -> None:
        result = pipeline.analyze(scan, sequence=sequence, progress=progress)
        analysis, mask = result.analysis, None
        if out and result.mask is not None:
            mask = str(write_mask(scan, result.mask, out, _free_stem(scan, out)))
        if as_json:
            answer = analysis.model_dump(mode="json", exclude={"facts"})
            print_json(_fields(scan, analysis.facts) | answer | {"mask": mask})
        else:
            print_lines(_title(scan), *_indent(*_answer_lines(analysis, mask)))

    return handle


def _fields(scan: Scan, facts: SeriesFacts) -> dict[str, Any]:
    return {"source": scan.source, "description": scan.description, **asdict(facts)}


def _title(scan: Scan) -> str:
    return f"{scan.source} ({scan.description})" if scan.description else scan.source


def _indent(*lines: str) -> list[str]:
    return [f"  {line}" for line in lines]


def _answer_lines(analysis: Analysis, mask: str | None) -> Iterator[str]:
    yield headline(analysis)
    if analysis.score is not None:
        yield score_words(analysis)
    yield f"Sequence {analysis.sequence}; {series_words(analysis.facts)}"
    yield " ".join([f"Input check: {analysis.verdict.replace('_', ' ')}.", *analysis.reasons])
    for number, lesion in enumerate(analysis.lesions, start=1):
        yield f"Lesion {number} ({analysis.outline}): {lesion_words(lesion)}"
    yield from (f"Caveat: {note}" for note in (*analysis.caveats, *analysis.facts.warnings))
    if mask:
        yield f"Mask: {mask}"


def _free_stem(scan: Scan, out: Path) -> str:
    """Series often share a source name, and no mask may replace another."""
    name = re.sub(r"[^\w-]", "_", Path(scan.source).name.partition(".")[0])[:60]
    stem, copy = f"{name}-mask", 1
    while any((out / f"{stem}{suffix}").exists() for suffix in (".png", ".nii.gz")):
        copy += 1
        stem = f"{name}-mask-{copy}"
    return stem
