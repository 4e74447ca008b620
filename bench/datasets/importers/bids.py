"""BIDS: anatomical and diffusion images, their sidecars, participants.tsv and derived masks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from candidscan.bench.datasets.importers.bids_masks import (
    MASK_SUFFIXES,
    Name,
    lesion_of,
    may_be_lesion,
)
from candidscan.bench.datasets.importers.draft import Draft, laid_out_as, read_json
from candidscan.data.tables.table import NOT_STATED, Row, read_table, require_unique

SEQUENCES = {"T1w": "T1", "T2w": "T2", "FLAIR": "FLAIR", "dwi": "DWI", "ct": "", "CT": ""}
NOT_MAGNITUDE = {"PHASE", "REAL", "IMAGINARY"}
NO_CONTRAST = re.compile(r"(no|non|pre|without)(ne|ce|gad|gd|contrast)?|native|false|0", re.I)
SIDECAR_COLUMNS = {
    "Manufacturer": "vendor",
    "ManufacturersModelName": "scanner",
    "MagneticFieldStrength": "field_strength",
    "SliceThickness": "slice_thickness_mm",
    "InstitutionName": "site",
}
OWN_COLUMNS = ("participant_id", "case_id", "image", "mask", "patient_id")


def import_bids(root: Path, draft: Draft, *, masks: str, keep: Sequence[str]) -> None:
    """Add the images of a BIDS folder to the draft.

    `masks` is text that the path of a mask must hold. Without it, masks go by their names.
    """
    people = _participants(root / "participants.tsv")
    names = [Name.of(path) for path in sorted(root.rglob("sub-*.nii*"))]
    raw = [name for name in names if name.path.relative_to(root).parts[0].startswith("sub-")]
    outlines, passed_over = [], defaultdict(list)
    for name in (name for name in names if name.suffix in MASK_SUFFIXES):
        with draft.going_on():
            if masks in name.path.relative_to(root).as_posix():
                if masks or may_be_lesion(root, name):
                    outlines.append(name)
                else:
                    passed_over["masks may not outline a lesion; --masks takes them"].append(name)
    unused = {name.path for name in outlines}
    for image in (name for name in raw if name.suffix in SEQUENCES):
        with draft.going_on():
            sidecar = _sidecar(root, image)
            kinds = {str(kind).upper() for kind in sidecar.get("ImageType") or ()}
            if image.entities.get("part", "mag") != "mag" or kinds & NOT_MAGNITUDE:
                passed_over["images are not magnitude images"].append(image)
                continue
            subject, own = f"sub-{image.entities['sub']}", _outlines_of(image, outlines)
            cells = _cells(image, people.get(subject), sidecar) | {"mask": None}
            unused -= {mask.path for mask in own}
            if len(own) > 1:
                listed = ", ".join(mask.path.name for mask in own)
                draft.problems.append(f"{image.path}: {listed} all fit it; choose with --masks")
            elif own:
                with draft.going_on():
                    cells["mask"] = lesion_of(root, own[0], keep, draft)
            draft.add(image.path.name.partition(".")[0], image.path, patient_id=subject, **cells)
    draft.problems += [f"{path}: no image belongs to it" for path in sorted(unused)]
    for why, files in passed_over.items():
        draft.notes.append(f"Left out, such as {files[0].path.name}: {len(files):,} {why}.")
    if others := sorted({name.suffix for name in raw} - {*SEQUENCES, *MASK_SUFFIXES}):
        draft.notes.append(f"Files of these kinds are not imported: {', '.join(others)}.")


def _participants(table: Path) -> dict[str, Row]:
    rows = read_table(table, ["participant_id"]) if table.exists() else []
    require_unique(rows, "participant_id")
    return {f"sub-{row.text('participant_id').removeprefix('sub-')}": row for row in rows}


def _cells(image: Name, person: Row | None, sidecar: dict[str, Any]) -> dict[str, Any]:
    cells = {
        column: text
        for column, text in (person.cells if person else {}).items()
        if column not in OWN_COLUMNS and (column == "label" or text.lower() not in NOT_STATED)
    }
    cells |= {column: sidecar[key] for key, column in SIDECAR_COLUMNS.items() if key in sidecar}
    agent = str(image.entities.get("ce") or sidecar.get("ContrastBolusIngredient"))
    enhanced = agent.lower() not in NOT_STATED and not NO_CONTRAST.fullmatch(agent)
    sequence = SEQUENCES[image.suffix]
    cells["sequence"] = "T1c" if enhanced and sequence == "T1" else sequence
    return cells | {"modality": "MR" if sequence else "CT"}


def _outlines_of(image: Name, outlines: list[Name]) -> list[Name]:
    """Return the image's outlines.

    These are the masks of the same session, unless a name ties one to another contrast or run.
    """

    def fits(mask: Name) -> bool:
        words = set(re.split(r"[_-]", mask.path.name)[2:])
        shared = [key for key in ("run", "acq", "ce", "echo", "rec") if key in mask.entities]
        same_contrast = image.suffix in words or words.isdisjoint(SEQUENCES)
        return mask.agrees_with(image, "sub", "ses", *shared) and same_contrast

    return list(filter(fits, outlines))


def _sidecar(root: Path, image: Name) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for path in image.inherited(root, ".json"):
        with laid_out_as("a BIDS sidecar", path):
            values |= read_json(path)
    return values
