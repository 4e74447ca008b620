"""`candidscan models`: which models serve, and replacing the tumour model."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from candidscan.commands import adding
from candidscan.commands.options import AsJson, OptionalCorpus, failures_named
from candidscan.models.bundle import TUMOUR, Bundle, BundleError
from candidscan.service.accounts.user import OPERATOR
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell, track

app = typer.Typer(help="Add, compare, promote and remove models.", no_args_is_help=True)

if TYPE_CHECKING:
    from candidscan.bench.cards.comparing import Change

Candidate = Annotated[Path, Argument(help="The --out folder of `finetune` or `train`.")]


app.command()(adding.add)


@app.command("list")
@failures_named()
def list_models(as_json: AsJson = False) -> None:
    """Show which model serves each sequence."""
    from candidscan.data.vocabulary import Sequence
    from candidscan.inference.analysis import OUTLINE_ON

    pipeline = Settings().pipeline()
    serving = dict.fromkeys(OUTLINE_ON, pipeline.tumour.card)
    serving |= {sequence: model.card for sequence, model in pipeline.added().items()}
    for sequence in (each for each in Sequence if each is not Sequence.OTHER):
        card = serving.get(sequence)
        if as_json:
            model = {"name": card and card.name, "weights_sha256": card and card.weights_sha256}
            print_json({"sequence": sequence, **model})
        else:
            words = f"{card.name} {card.weights_sha256[:8]}" if card else "no model"
            print_lines(f"{sequence:<7}{words}")


@app.command()
@failures_named()
def remove(name: Annotated[str, Argument(help="The name in its description.")]) -> None:
    """Take an added model out of service. Stored results keep its name and card."""
    Settings().registry.remove(name)
    tell(f"Removed {name}.")


@app.command()
@failures_named()
def compare(
    candidate: Candidate,
    regression: Annotated[Path, Option(help="The regression.csv of `candidscan review export`.")],
    corpus: OptionalCorpus = None,
    as_json: AsJson = False,
) -> None:
    """Score a candidate and the serving model on the regression, development and external sets."""
    from candidscan.bench.cards import comparing
    from candidscan.inference.pipeline import Pipeline

    settings = Settings()
    serving = settings.pipeline().tumour  # alone, since an added model would answer for both
    current = Pipeline(settings.bundles, promoted=lambda: serving)
    found = comparing.compare(current, candidate, regression, corpus, track)
    if as_json:
        print_json(found.model_dump(mode="json") | {"objections": found.objections})
    else:
        print_lines(
            *map(_line, found.changes),
            f"Regression cases fixed: {found.fixed}; broken: {found.broken}",
        )
    if corpus is None:
        tell("Without --corpus the development and external sets are not measured, nor its card.")
    tell(f"Against promoting it: {'; '.join(found.objections) or 'nothing'}.")


@app.command()
@failures_named()
def promote(
    candidate: Candidate,
    force: Annotated[bool, Option("--force", help="Despite what the comparison found.")] = False,
) -> None:
    """Let a compared candidate serve, in running apps too. Stored results keep their model."""
    from candidscan.bench.cards.comparing import stored_comparison

    settings, bundle = Settings(), Bundle.open(candidate / TUMOUR)
    objections = stored_comparison(bundle, settings.pipeline().tumour.bundle).objections
    if objections and not force:
        raise BundleError(f"Not promoted: {'; '.join(objections)}. --force overrides this.")
    settings.make_data_folder()
    with settings.registry.promoted.adding(TUMOUR) as staged:
        shutil.copytree(bundle.folder, staged, dirs_exist_ok=True)
    _announce("promoted, against the comparison" if objections else "promoted")


@app.command()
@failures_named()
def rollback() -> None:
    """Undo the latest promotion."""
    promoted = Settings().registry.promoted
    if not promoted.entries():
        raise BundleError("No model has been promoted.")
    promoted.remove(TUMOUR)
    _announce("rolled back to")


def _announce(action: str) -> None:
    from candidscan.service.storage.audit_log import AuditLog

    name = Settings().pipeline().tumour.card.short_name
    AuditLog(Settings().open_database()).add(OPERATOR, action, name)
    tell(f"{name} now serves.")


def _line(change: "Change") -> str:
    difference = change.difference
    head = f"{change.cases_of}, {change.measure} ({difference.patients} patients)"
    if difference.value is None:
        return f"{head}: too few to tell"
    return (
        f"{head}: {change.current.value:.3f} to {change.candidate.value:.3f}, "
        f"{difference.value:+.3f} ({difference.low:+.3f} to {difference.high:+.3f})"
    )
