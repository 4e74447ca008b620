"""`candidscan import`: a manifest from another layout."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import OutFile, failures_named, finish, keep_inputs
from candidscan.terminal import tell, track

if TYPE_CHECKING:
    from candidscan.bench.datasets.importers.draft import Draft

app = typer.Typer(help="Write a manifest from another dataset layout.", no_args_is_help=True)

Root = Annotated[Path, Argument(exists=True, file_okay=False, help="The dataset's folder.")]
Patient = Annotated[
    str | None,
    Option(
        metavar="REGEX", help="Finds the patient in a case's name: its last group, or all of it."
    ),
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A structure that is part of the lesion, or all. May be repeated."),
]


@contextmanager
def _drafting(source: Path, out: Path, patient: str | None = None) -> Iterator["Draft"]:
    from candidscan.bench.datasets.importers.draft import Draft

    keep_inputs(out, source)
    try:
        pattern = re.compile(patient) if patient else None
    except re.error as error:
        raise typer.BadParameter(str(error), param_hint="--patient") from error
    with failures_named():
        draft = Draft(out, source.resolve().stem, pattern)
        yield draft
        draft.write(source, track)
    for note in draft.notes:
        tell(note)
    finish(out, draft.problems)


@app.command()
def nnunet(
    root: Root,
    out: OutFile,
    channel: Annotated[int, Option(min=0, help="Which image of each case.")] = 0,
    keep: Keep = None,
    patient: Patient = None,
) -> None:
    """From an nnU-Net or Medical Segmentation Decathlon folder."""
    from candidscan.bench.datasets.importers.nnunet import import_nnunet

    with _drafting(root, out, patient) as draft:
        import_nnunet(root, draft, channel=channel, keep=keep or [])


app.command("decathlon", help="The same as nnunet.")(nnunet)


@app.command()
def bids(
    root: Root,
    out: OutFile,
    masks: Annotated[str, Option(help="Take only masks whose path holds this text.")] = "",
    keep: Keep = None,
) -> None:
    """From a BIDS folder, with its participants, sidecars and derived masks."""
    from candidscan.bench.datasets.importers.bids import import_bids

    with _drafting(root, out) as draft:
        import_bids(root, draft, masks=masks, keep=keep or [])


@app.command()
def folders(root: Root, out: OutFile, patient: Patient = None) -> None:
    """From one folder for each class."""
    from candidscan.bench.datasets.importers.folders import import_folders

    with _drafting(root, out, patient) as draft:
        import_folders(root, draft)


@app.command()
def yolo(root: Root, out: OutFile, patient: Patient = None) -> None:
    """From YOLO boxes or polygons."""
    from candidscan.bench.datasets.importers.detection import import_yolo

    with _drafting(root, out, patient) as draft:
        import_yolo(root, draft)


@app.command()
def coco(
    labels: Annotated[Path, Argument(exists=True, dir_okay=False, help="The JSON file.")],
    out: OutFile,
    images: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="If not beside the labels.")
    ] = None,
    patient: Patient = None,
) -> None:
    """From COCO boxes, polygons or run lengths."""
    from candidscan.bench.datasets.importers.detection import import_coco

    with _drafting(labels, out, patient) as draft:
        import_coco(labels, draft, images=images or labels.parent)


@app.command()
def dicom(
    root: Annotated[Path, Argument(exists=True, help="A folder or zip.")],
    out: OutFile,
    keep: Keep = None,
) -> None:
    """From DICOM series with SEG or RTSTRUCT outlines."""
    from candidscan.bench.datasets.importers.dicom import import_dicom

    with _drafting(root, out) as draft:
        import_dicom(root, draft, keep=keep or [])
