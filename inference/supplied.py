"""What a user can tell the pipeline that the files do not."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from pydantic import BaseModel, ConfigDict, Field

from candidscan.data.errors import OptionError
from candidscan.data.geometry import Spacing
from candidscan.data.limits import COARSEST_MM, FINEST_MM
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Plane, Sequence

SPELLINGS = {each.lower(): each for each in Sequence}


class Supplied(BaseModel):
    """Distances are in millimetres. Raises pydantic's ValidationError for one out of range."""

    model_config = ConfigDict(frozen=True)

    sequence: Sequence | None = None
    after_treatment: bool = False
    child: bool = False
    pixel_mm: float | None = Field(default=None, ge=FINEST_MM, le=COARSEST_MM)
    slice_mm: float | None = Field(default=None, ge=FINEST_MM, le=COARSEST_MM)
    plane: Plane | None = None
    """Also a promise that the picture is in radiological convention."""

    def applied_to(self, scan: Scan) -> Scan:
        """Scale and plane only fill gaps: what a file states is never overridden."""
        if scan.grid:
            return scan
        known = scan.spacing
        spacing = Spacing(
            known.between_rows or self.pixel_mm,
            known.between_cols or self.pixel_mm,
            known.between_slices or (self.slice_mm if len(scan.voxels) > 1 else None),
        )
        return replace(scan, spacing=spacing, supplied_plane=self.plane)


NOTHING = Supplied()


class GivenSequences:
    """From pairs NAME=SEQUENCE. NAME ends a file's or folder's path, or is a DICOM series number.

    Raises OptionError for any other text.
    """

    def __init__(self, pairs: Iterable[str] = ()) -> None:
        self.by_name: dict[str, Sequence] = {}
        for pair in pairs:
            name, _, word = (part.strip() for part in pair.rpartition("="))
            if not (PurePath(name).parts and (sequence := SPELLINGS.get(word.lower()))):
                raise OptionError(f"give NAME=SEQUENCE, with one of {', '.join(Sequence)}")
            if self.by_name.setdefault(name, sequence) is not sequence:
                raise OptionError(f"{name} is given two sequences")
        self._used: set[str] = set()

    def supplied_for(self, scan: Scan, supplied: Supplied) -> Supplied:
        """`supplied`, with the scan's own sequence if one was given. The longest name wins."""
        names = self.note(scan.source, scan.series_number)
        if not names:
            return supplied
        return supplied.model_copy(update={"sequence": self.by_name[max(names, key=len)]})

    def note(self, source: str, series_number: int | None) -> list[str]:
        """The names that fit a series, which now count as used."""
        path = PurePath(source).parts
        names = [
            name
            for name in self.by_name
            if name == str(series_number) or path[-len(own := PurePath(name).parts) :] == own
        ]
        self._used.update(names)
        return names

    @property
    def problems(self) -> list[str]:
        """A sentence for each name that has fitted nothing so far."""
        unused = [name for name in self.by_name if name not in self._used]
        return [
            f"{name}: a sequence was given for it, but no series has this name" for name in unused
        ]
