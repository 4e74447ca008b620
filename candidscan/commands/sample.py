"""`candidscan sample`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from candidscan.commands.options import failures_named, finish

app = typer.Typer(help="Write the synthetic files of the tutorials.", no_args_is_help=True)

NewFolder = Annotated[Path, Option(file_okay=False, help="A new or empty folder.")]


@app.command()
@failures_named()
def study(out: NewFolder) -> None:
    """Write a synthetic DICOM study with a tumour, on contrast T1 and FLAIR."""
    from candidscan.data.tutorials.study import write_study

    _fill(out, write_study)


@app.command()
@failures_named()
def dataset(out: NewFolder) -> None:
    """Write synthetic outlined slices, a table of made-up predictions, and a toy network."""
    from candidscan.data.tutorials.dataset import write_dataset

    _fill(out, write_dataset)


@app.command()
@failures_named()
def hospital(out: NewFolder) -> None:
    """Write synthetic DICOM studies, a made-up product's outlines, and final diagnoses."""
    from candidscan.data.tutorials.hospital import write_hospital

    _fill(out, write_hospital)


def _fill(folder: Path, write: Callable[[Path], None]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise typer.BadParameter(f"{folder} is not empty; name a new folder", param_hint="--out")
    write(folder)
    finish(folder)
