"""`analyze --out`: exports for each answer, a summary table, and a record to resume from."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from candidscan.data.deidentify.blackout import for_keeping
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.reading import Part
from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.vocabulary import Export
from candidscan.inference.analysis import Result
from candidscan.inference.exports.kinds import export
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.product import VERSION
from candidscan.inference.supplied import Supplied
from candidscan.inference.wording import AUTOMATIC
from candidscan.models.card import ModelCard
from candidscan.terminal import tell

JsonFields = dict[str, Any]
"""One series or study, as `analyze --json` prints it."""

SUMMARY_FILE = "summary.csv"
# Control characters, line separators, and the marks that reverse the direction of text.
UNSEEN = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")
DONE_FOLDER = ".done"
FILE_FIELDS = ("mask", "overlay", "json", "pdf", "seg", "sr")
SUMMARY_COLUMNS = (
    *("source", "description", "series_number", "verdict", "sequence", "finding", "label"),
    *("score", "lesion_count", "side", "longest_mm", "volume_ml", "reasons", "caveats", "error"),
    *FILE_FIELDS,
    *("notice", "doubtful_count", "complete"),
)


class BatchOutput:
    def __init__(
        self,
        out: Path,
        kinds: Iterable[Export],
        supplied: Supplied,
        cards: Iterable[ModelCard],
        *options: object,
    ) -> None:
        """`options` are whatever else a result depends on, as JSON can hold it."""
        self.out = out
        self._kinds, self._cards = sorted(set(kinds)), list(cards)
        hashes = [(card.key, card.thresholds) for card in self._cards]
        self._settings = [VERSION, hashes, supplied.model_dump_json(), self._kinds, *options]
        self._rows: list[JsonFields] = []
        (out / DONE_FOLDER).mkdir(parents=True, exist_ok=True)

    def earlier_answers(self, part: Part) -> list[JsonFields] | None:
        """Return what a run with the same files and settings answered, if its exports exist."""
        try:
            answers: list[JsonFields] = json.loads(self._record(part).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        for each in answers:
            each |= {key: str(self.out / Path(each[key]).name) for key in FILE_FIELDS if each[key]}
        files = (each[key] for each in answers for key in FILE_FIELDS if each[key])
        return answers if all(Path(file).exists() for file in files) else None

    def mark_done(self, part: Part, answers: list[JsonFields]) -> None:
        self._record(part).write_text(json.dumps(answers), encoding="utf-8")

    def write_exports(
        self, part: Part, number: int, source: str, subject: Result | StudyResult
    ) -> dict[str, str]:
        """Return each written file's path by its field. `number` counts the part's answers."""
        code = self._record(part).stem[:10] + (f"-{number}" if number > 1 else "")
        name = re.sub(r"[^\w-]", "_", Path(source).name.partition(".")[0])[:50] or "study"
        if {Export.OVERLAY, Export.PDF} & set(self._kinds):
            subject = _blacked_out(subject)
        paths = {}
        for kind in self._kinds:
            try:
                files = export(kind, subject, self._cards, code)
            except UnreadableError as error:
                tell(error)
                continue
            for file in files:
                path = self.out / f"{name}-{code}{file.suffix}"
                path.write_bytes(file.content)
                paths[file.field] = str(path)
        return paths

    def add_row(self, series: JsonFields) -> None:
        largest = series["lesions"][0] if series["lesions"] else {}
        self._rows.append(
            series
            | {key: largest.get(key) for key in ("side", "longest_mm")}
            | {key: series[key] and Path(series[key]).name for key in FILE_FIELDS}
            | {
                "lesion_count": None if series["finding"] is None else len(series["lesions"]),
                "doubtful_count": None if series["finding"] is None else len(series["doubtful"]),
                "reasons": " ".join(series["reasons"]),
                "caveats": " ".join([*series["caveats"], *series["warnings"]]),
            }
        )

    def add_error(self, error: UnreadableError) -> None:
        self._rows.append({"source": error.source, "error": error.cause, "notice": AUTOMATIC})

    def write_summary(self) -> Path:
        # Excel reads UTF-8 only after a byte order mark.
        rows = ({name: _plain(value) for name, value in row.items()} for row in self._rows)
        write_table(self.out / SUMMARY_FILE, SUMMARY_COLUMNS, rows, encoding="utf-8-sig")
        return self.out / SUMMARY_FILE

    def _record(self, part: Part) -> Path:
        files = [(str(Path(file.name).absolute()), file.stamp) for file in part.files]
        key = hashlib.sha256(json.dumps([files, self._settings]).encode()).hexdigest()
        return self.out / DONE_FOLDER / f"{key[:24]}.json"


def _blacked_out(subject: Result | StudyResult) -> Result | StudyResult:
    """Black out any text that is burned into the pixels, before they are drawn."""

    def kept(result: Result) -> Result:
        return replace(result, scan=for_keeping(result.scan))

    if isinstance(subject, Result):
        return kept(subject)
    return replace(subject, series=tuple(map(kept, subject.series)))


def _plain(value: object) -> object:
    return UNSEEN.sub(" ", value) if isinstance(value, str) else value
