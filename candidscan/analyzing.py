"""What `inspect` and `analyze` do with their inputs, and what they print."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath

from candidscan.batch import FILE_FIELDS, BatchOutput, JsonFields
from candidscan.data.facts import SeriesFacts
from candidscan.data.readers.reading import Part, by_study
from candidscan.data.scan import Scan
from candidscan.inference.analysis import Analysis, Result
from candidscan.inference.exports.kinds import answer_fields, study_fields
from candidscan.inference.fusion.answer import StudyAnswer, StudyResult
from candidscan.inference.fusion.by_model import read_study
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.presentation import Presentation
from candidscan.inference.supplied import GivenSequences, Supplied
from candidscan.inference.wording import headline, series_words
from candidscan.inputs import Inputs
from candidscan.models.card import ModelCard
from candidscan.models.figures import verdict_error_words
from candidscan.terminal import print_json, print_lines, tell

NO_FILES = dict.fromkeys(FILE_FIELDS)


def inspect_all(inputs: Inputs, *, as_json: bool) -> None:
    """Print the facts of each series."""
    for scan in (scan for part in inputs.parts() for scan in inputs.scans(part)):
        facts = SeriesFacts.of(scan)
        fields = _names(scan) | asdict(facts)
        if as_json:
            print_json(fields)
        else:
            values = f"{facts.modality or facts.file_kind}, values {facts.min:g} to {facts.max:g}"
            _print_block(fields, [series_words(facts), values, *facts.warnings])


@dataclass(frozen=True)
class AnalyzeRun:
    """One run of `analyze`. With a `batch`, it writes exports and skips what was done before."""

    inputs: Inputs
    pipeline: Pipeline
    supplied: Supplied
    given: GivenSequences
    batch: BatchOutput | None

    def print_answers(self, *, by_studies: bool, as_json: bool) -> None:
        """Print one answer for each series, or for each study, as soon as it is known."""
        parts, batch, resumed = self.inputs.parts(quiet=by_studies), self.batch, 0
        try:
            for group in by_study(parts) if by_studies else ([part] for part in parts):
                whole = replace(group[0], files=[file for part in group for file in part.files])
                earlier = batch and batch.earlier_answers(whole)
                for fields in earlier or self._answers(group, whole, by_studies=by_studies):
                    own_series = fields.get("series", [fields])
                    resumed += len(own_series) if earlier else 0
                    for own in own_series:
                        self.given.note(own["source"], own["series_number"])
                        if batch:
                            batch.add_row(own | {name: fields[name] for name in FILE_FIELDS})
                    if as_json:
                        print_json(fields)
                    else:
                        _print_block(fields, _answer_lines(fields, self.pipeline.cards))
        finally:
            if batch:
                for error in self.inputs.errors:
                    batch.add_error(error)
                done = f" {resumed} series had been done by an earlier run." if resumed else ""
                tell(f"Wrote {batch.write_summary()}.{done}")

    def _answers(self, group: list[Part], whole: Part, *, by_studies: bool) -> list[JsonFields]:
        """Analyse and export a group. `whole` holds all its files, by which a rerun knows it."""
        known_errors = len(self.inputs.errors)
        results = (self._analyze(scan) for part in group for scan in self.inputs.scans(part))
        subjects: Iterable[Result | StudyResult] = (
            _fused(self.pipeline, results) if by_studies else results
        )
        answers = []
        for number, subject in enumerate(subjects, start=1):
            fields = printed_fields(subject)
            if self.batch:
                fields |= self.batch.write_exports(whole, number, fields["source"], subject)
            answers.append(fields)
        unread = self.inputs.errors[known_errors:]
        if by_studies and answers:
            answers[0]["warnings"] += [f"Left out, since it could not be read: {e}" for e in unread]
        if self.batch and not unread:
            self.batch.mark_done(whole, answers)
        return answers

    def _analyze(self, scan: Scan) -> Result:
        supplied = self.given.supplied_for(scan, self.supplied)
        return self.pipeline.analyze(scan, supplied, progress=self.inputs.slices_done)


def printed_fields(subject: Result | StudyResult) -> JsonFields:
    """Return a series' or a study's answer as `analyze --json` prints it, before any export."""
    if isinstance(subject, Result):
        return _names(subject.scan) | answer_fields(subject.analysis) | NO_FILES
    paths = [PurePath(result.scan.source) for result in subject.series]
    folders = (paths[0], *paths[0].parents)
    shared = (folder for folder in folders if all(path.is_relative_to(folder) for path in paths))
    series = [printed_fields(result) for result in subject.series]
    fields = study_fields(subject.answer, ()) | {"series": series}
    return {"source": str(next(shared, paths[0]))} | fields | NO_FILES


def _fused(pipeline: Pipeline, results: Iterable[Result]) -> Iterator[StudyResult]:
    """Yield the study, if any series was read. Each series' own answer goes to stderr first."""
    series = []
    for result in results:
        tell(f"{result.scan.source}: {result.analysis.sequence}. {headline(result.analysis)}")
        series.append(result)
    if series:
        yield read_study(pipeline, series)


def _names(scan: Scan) -> JsonFields:
    return {"source": scan.source, "description": scan.description}


def _print_block(fields: JsonFields, lines: Iterable[str]) -> None:
    description = fields.get("description")
    title = f"{fields['source']} ({description})" if description else fields["source"]
    print_lines(title, *(f"  {line}" for line in lines))


def _answer_lines(fields: JsonFields, cards: Iterable[ModelCard]) -> Iterator[str]:
    """Word an answer from its JSON fields, which are all that a resumed run has."""
    own_series = fields.get("series", [fields])
    series = [Analysis.model_validate(own | {"facts": own}) for own in own_series]
    if "series" in fields:
        yield from Presentation(StudyAnswer.model_validate(fields), series).lines()
    else:
        (analysis,) = series
        yield from Presentation.of_series(analysis).lines()
        # A card counts errors by the verdicts of single series, so a study has no such figure.
        errors = verdict_error_words(analysis.card_among(cards), analysis.verdict)
        if errors:
            yield errors
    yield from (f"Wrote {fields[name]}" for name in FILE_FIELDS if fields[name])
