"""What `follow` does with its two paths."""

from dataclasses import replace
from pathlib import Path

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Result
from candidscan.inference.follow.follow_up import FollowUp, follow
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.series_choice import best_of_each_sequence, shared_series
from candidscan.inference.supplied import Supplied
from candidscan.inputs import Inputs


def follow_paths(
    earlier: Path, later: Path, pipeline: Pipeline, sequence: Sequence | None
) -> tuple[FollowUp, list[UnreadableError]]:
    """Compare two studies. Also return the files that could not be read, as named on stderr.

    `sequence` chooses among several series, and says what a lone series is. Raises UnreadableError
    for a path with no image, with several studies, or without that sequence.
    """
    errors: list[UnreadableError] = []
    before, after = (_analysed(path, pipeline, sequence, errors) for path in (earlier, later))
    shared = shared_series(*([each.analysis for each in study] for study in (before, after)))
    first, second = next(iter(shared.values()), (_best(before), _best(after)))
    follow_up = follow(before[first], after[second])
    others = list(shared)[1:]
    if others:
        hint = f"Both studies also have {' and '.join(others)}. Choose with --sequence."
    elif not shared and follow_up.earlier.sequence is not follow_up.later.sequence:
        hint = "If two lone series are of one sequence, say which with --sequence."
    else:
        return follow_up, errors
    return replace(follow_up, warnings=(*follow_up.warnings, hint)), errors


def _analysed(
    path: Path, pipeline: Pipeline, sequence: Sequence | None, errors: list[UnreadableError]
) -> list[Result]:
    inputs = Inputs([path])
    scans = [scan for part in inputs.parts() for scan in inputs.scans(part)]
    errors += inputs.errors
    if not scans:
        raise UnreadableError(str(path), "there is no series to compare")
    studies = len({scan.origin.study for scan in scans if scan.origin})
    if studies > 1:
        raise UnreadableError(str(path), f"it holds {studies} studies; give one")
    if len(scans) == 1:
        return [pipeline.analyze(scans[0], Supplied(sequence=sequence))]
    results = [pipeline.analyze(scan) for scan in scans]
    wanted = [each for each in results if sequence in (None, each.analysis.sequence)]
    if wanted:
        return wanted
    found = ", ".join(dict.fromkeys(each.analysis.sequence for each in results))
    raise UnreadableError(str(path), f"none of its series is {sequence}; they are {found}")


def _best(study: list[Result]) -> int:
    return next(iter(best_of_each_sequence([each.analysis for each in study]).values()), 0)
