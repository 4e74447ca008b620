"""Reading the paths that a command is given."""

from collections.abc import Iterator
from pathlib import Path

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import uploads_under
from candidscan.data.readers.reading import NO_IMAGE, Part, Skipped, survey
from candidscan.data.scan import Scan
from candidscan.terminal import progress_bars, tell


class Inputs:
    """Goes through the inputs with progress bars. A bad file is named, and the others go on."""

    def __init__(self, paths: list[Path], *, leave_out: Path | None = None) -> None:
        self._uploads = [
            (path, upload) for path in paths for upload in uploads_under(path, leave_out=leave_out)
        ]
        self._paths = paths
        self._bars = progress_bars(transient=True)
        self._slices = self._bars.add_task("Slices", visible=False)
        self.errors: list[UnreadableError] = []

    def parts(self, *, quiet: bool = False) -> Iterator[Part]:
        """Yield each series' files. Off a terminal it counts them on stderr, unless `quiet`."""
        unanswered = dict.fromkeys(self._paths)
        with self._bars as bars:
            series = bars.add_task("Series", visible=False)
            uploads = bars.track(self._uploads, description="Inputs")
            for turn, (path, files) in enumerate(uploads, start=1):
                found = survey(files)
                parts = [each for each in found if isinstance(each, Part)]
                bars.reset(series, total=len(parts), visible=len(parts) > 1)
                for each in found:
                    if not isinstance(each, Skipped):
                        unanswered.pop(path, None)
                    if not isinstance(each, Part):
                        self._note(each)
                for number, part in enumerate(parts, start=1):
                    if bars.disable and not quiet and len(parts) * len(self._uploads) > 1:
                        tell(f"Input {turn}/{len(self._uploads)}, series {number}/{len(parts)}")
                    yield part
                    bars.advance(series)
        for path in unanswered:
            self._note(UnreadableError(str(path), NO_IMAGE))

    def slices_done(self, done: int, total: int) -> None:
        self._bars.update(self._slices, completed=done, total=total, visible=done < total)

    def scans(self, part: Part) -> Iterator[Scan]:
        for reading in part.read():
            if isinstance(reading, Scan):
                yield reading
            else:
                self._note(reading)

    def _note(self, problem: Skipped | UnreadableError) -> None:
        tell(problem)
        if isinstance(problem, UnreadableError):
            self.errors.append(problem)
