"""Options and ways of failing that several commands share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError
from typer import Argument, Option

from candidscan.data.errors import CandidScanError
from candidscan.models.bundle import BundleError
from candidscan.service.storage.disk import is_disk_full
from candidscan.terminal import tell, track

if TYPE_CHECKING:
    from candidscan.bench.running.jobs import Workers

AsJson = Annotated[bool, Option("--json", help="Print one JSON line for each result.")]
Corpus = Annotated[
    Path,
    Option(envvar="CANDIDSCAN_CORPUS", exists=True, file_okay=False, help="The imaging corpus."),
]
OptionalCorpus = Annotated[
    Path | None,
    Option(envvar="CANDIDSCAN_CORPUS", exists=True, file_okay=False, help="The imaging corpus."),
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="Let only this model answer, even if it is in shadow or retired."),
]
Manifest = Annotated[Path, Argument(help="A CSV with the columns case_id and image.")]
Manifests = Annotated[list[Path], Argument(help="CSVs with the columns case_id and image.")]
OutFolder = Annotated[Path, Option(file_okay=False, help="A folder for the results.")]
OutFile = Annotated[Path, Option(dir_okay=False, help="The CSV to write.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask scheduler. Workers must see the same paths."),
]


@contextmanager
def failures_named() -> Iterator[None]:
    """Ends a command with one line and exit code 1, for any fault that is not a bug."""
    try:
        yield
    except (CandidScanError, BundleError) as error:
        tell(error)
        raise typer.Exit(1) from error
    except BrokenPipeError:
        raise
    except (typer.Exit, typer.Abort, typer.BadParameter):
        raise
    except Exception as error:
        words = words_for(error)
        if words is None:
            raise
        tell(words)
        raise typer.Exit(1) from error


def words_for(error: Exception) -> str | None:
    """Return the message for a fault of the disk, memory, settings or database, and else None."""
    if isinstance(error, OSError):
        cause = "The disk is full. Free some space." if is_disk_full(error) else error.strerror
        return f"{error.filename}: {cause}" if error.filename else cause or str(error)
    if isinstance(error, MemoryError):
        return "This machine ran out of memory. Free some, and try again."
    if isinstance(error, ValidationError) and error.title == "Settings":
        wrong = (f"CANDIDSCAN_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        return " ".join(wrong)
    from candidscan.service.storage.database import is_database_fault

    if is_database_fault(error):
        return f"The database cannot be used: {getattr(error, 'orig', error)}"
    return None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        tell(f"This needs {error.name}. In a clone, run: pip install '.[{extra}]'")
        raise typer.Exit(2) from error


@contextmanager
def workers_at(scheduler: str | None) -> Iterator["Workers"]:
    from candidscan.bench.running.jobs import Workers

    if scheduler is None:
        yield Workers(track=track)
        return
    with needs_extra("cluster"):
        from candidscan.cluster import cluster_runner
    with cluster_runner(scheduler) as runner:
        yield Workers(runner, track)


def for_workers(path: Path, scheduler: str | None) -> Path:
    """Return the path as workers need it, since a cluster's have another working folder."""
    return path.absolute() if scheduler else path


def keep_inputs(out: Path, *inputs: Path) -> None:
    if out.resolve() in [path.resolve() for path in inputs]:
        raise typer.BadParameter(f"it would overwrite the input {out}", param_hint="--out")


def finish(written: Path, problems: Iterable[object] = ()) -> None:
    """Name each problem, and exit 1 if there was one."""
    named = list(dict.fromkeys(map(str, problems)))
    for problem in named:
        tell(problem)
    tell(f"Wrote {written}")
    if named:
        raise typer.Exit(1)
