"""What `analyze --study` does with the paths that it is given."""

from dataclasses import replace
from pathlib import PurePath

from candidscan.batch import FILE_FIELDS, BatchOutput, Line
from candidscan.data.readers.reading import Part, by_study
from candidscan.inference.exports.study import study_fields
from candidscan.inference.fusion.answer import StudyAnswer, StudyResult
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.fusion.wording import study_lines
from candidscan.inference.given_sequences import GivenSequences
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.supplied import Supplied
from candidscan.inference.wording import headline
from candidscan.series import Walk
from candidscan.terminal import print_json, print_lines, tell


def analyze_studies(
    walk: Walk,
    pipeline: Pipeline,
    supplied: Supplied,
    given: GivenSequences,
    batch: BatchOutput | None,
    *,
    as_json: bool,
) -> None:
    """Prints one answer for each study. Each series' own goes to stderr as soon as it is known."""
    try:
        for parts in by_study(walk.parts(quiet=True)):
            whole = replace(parts[0], files=[file for part in parts for file in part.files])
            lines = batch and batch.earlier_lines(whole)
            for line in lines or _analyze(walk, parts, whole, pipeline, supplied, given, batch):
                for own in line["series"]:
                    given.note(own["source"], own["series_number"])
                    if batch:
                        batch.add_line(own | {field: line[field] for field in FILE_FIELDS})
                print_json(line) if as_json else _print(line)
    finally:
        if batch:
            for error in walk.errors:
                batch.add_error(error)
            tell(f"Wrote {batch.write_summary()}.")


def study_line(study: StudyResult) -> Line:
    """As `analyze --study --json` prints it, before any export."""
    line, no_files = study_fields(study), dict.fromkeys(FILE_FIELDS)
    scans = [result.scan for result in study.series]
    line["series"] = [
        {"source": scan.source, "description": scan.description} | own | no_files
        for scan, own in zip(scans, line["series"], strict=True)
    ]
    paths = [PurePath(scan.source) for scan in scans]
    shared = (each for each in (paths[0], *paths[0].parents) if _holds(each, paths))
    return {"source": str(next(shared, paths[0]))} | line | no_files


def _holds(folder: PurePath, paths: list[PurePath]) -> bool:
    return all(path.is_relative_to(folder) for path in paths)


def _analyze(
    walk: Walk,
    parts: list[Part],
    whole: Part,
    pipeline: Pipeline,
    supplied: Supplied,
    given: GivenSequences,
    batch: BatchOutput | None,
) -> list[Line]:
    results, errors = [], len(walk.errors)
    for scan in (scan for part in parts for scan in walk.scans(part)):
        results.append(pipeline.analyze(scan, given.supplied_for(scan, supplied)))
        analysis = results[-1].analysis
        tell(f"{scan.source}: {analysis.sequence}. {headline(analysis)}")
    if not results:
        return []
    study = fuse(results)
    line = study_line(study)
    if unread := walk.errors[errors:]:
        line["warnings"] += [f"Left out, since it could not be read: {each}" for each in unread]
    if batch:
        line |= batch.write_study_exports(whole, line["source"], study)
        if not unread:
            batch.mark_done(whole, [line])
    return [line]


def _print(line: Line) -> None:
    written = (f"Wrote {line[field]}" for field in FILE_FIELDS if line[field])
    texts = (*study_lines(StudyAnswer.model_validate(line)), *written)
    print_lines(line["source"], *(f"  {text}" for text in texts))
