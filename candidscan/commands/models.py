"""`candidscan models`: which models serve, and which run in shadow."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from candidscan.commands import adding
from candidscan.commands.options import AsJson, OptionalCorpus, failures_named
from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import TUMOUR, Bundle, BundleError
from candidscan.models.lineup import SiteModel
from candidscan.service.accounts.user import OPERATOR
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell, track

app = typer.Typer(help="Add, compare, promote and remove models.", no_args_is_help=True)

if TYPE_CHECKING:
    from candidscan.bench.cards.comparing import Change

Candidate = Annotated[Path, Argument(help="The --out folder of `finetune` or `train`.")]
Name = Annotated[str, Argument(help="A model's name, or its hash if several share the name.")]
NameOrFolder = Annotated[
    str, Argument(help="A model's name or hash, or the --out folder of `finetune` or `train`.")
]


app.command()(adding.describe)
app.command()(adding.add)


@app.command("list")
@failures_named()
def list_models(as_json: AsJson = False) -> None:
    """Show which model serves each sequence, and which others are in shadow or retired."""
    lineup = Settings().registry.lineup()
    serving = [(each, lineup.serving.get(each)) for each in Sequence if each is not Sequence.OTHER]
    others = [
        (sequence, model)
        for model in lineup.models
        for sequence in model.sequences or (None,)
        if sequence not in model.serves
    ]
    if as_json:
        # Those that serve come last, for a script that keeps one row for each sequence.
        for pair in (*others, *serving):
            print_json(_listed(*pair))
        return
    for sequence, model in serving:
        print_lines(f"{sequence:<7}{model.short_name if model else 'no model'}")
    for model in (each for each in lineup.models if each.shadows or not each.serves):
        print_lines(model.summary)


def _listed(sequence: Sequence | None, model: SiteModel | None) -> dict[str, object]:
    card = model and model.card
    return {
        "sequence": sequence,
        "name": model and model.name,
        "weights_sha256": card and card.weights_sha256,
        "state": model and model.state_on(sequence),
        "set_aside": (model and model.problem) or None,
    }


@app.command()
@failures_named()
def shadow(model: NameOrFolder) -> None:
    """Run a retired model, or a fine-tuned candidate, in shadow."""
    models, bundle = Settings().models(), _candidate(model)
    tell(models.take_in(OPERATOR, bundle) if bundle else models.shadow(OPERATOR, model))


@app.command()
@failures_named()
def backfill(name: Name) -> None:
    """Have a model answer, in the background, the stored cases that were given for review."""
    count = Settings().models().run_on_stored(OPERATOR, name)
    if count:
        tell(f"Stored cases queued: {count:,}. The app or `candidscan worker` answers them.")
    else:
        tell("No stored case that was given for review lacks its answer.")


@app.command()
@failures_named()
def retire(name: Name) -> None:
    """Stop running a model in shadow, and keep its files."""
    tell(Settings().models().retire(OPERATOR, name))


@app.command()
@failures_named()
def resume(name: Name) -> None:
    """Put back a model that was set aside after a crash, a hang or too much memory."""
    tell(Settings().models().resume(OPERATOR, name))


@app.command()
@failures_named()
def remove(name: Name) -> None:
    """Delete a model's files. Stored results keep its name and card."""
    tell(Settings().models().remove(OPERATOR, name))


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
    model: NameOrFolder,
    force: Annotated[
        bool, Option("--force", help="For a folder: despite what the comparison found.")
    ] = False,
) -> None:
    """Let a model in shadow, or a compared candidate, serve. Running apps follow at once."""
    from candidscan.bench.cards.comparing import stored_comparison

    settings, bundle = Settings(), _candidate(model)
    if bundle is None:
        tell(settings.models().promote(OPERATOR, model))
        return
    serving = Bundle.open(settings.registry.lineup().tumour.folder)
    objections = stored_comparison(bundle, serving).objections
    if objections and not force:
        raise BundleError(f"Not promoted: {'; '.join(objections)}. --force overrides this.")
    tell(settings.models().promote_candidate(OPERATOR, bundle, is_forced=bool(objections)))


@app.command()
@failures_named()
def rollback(
    name: Annotated[
        str | None, Argument(help="The model that is to stop serving, if not the last promoted.")
    ] = None,
) -> None:
    """Undo the latest promotion, so that the model before it serves again."""
    tell(Settings().models().roll_back(OPERATOR, name))


def _candidate(typed: str) -> Bundle | None:
    """Open a fine-tuned candidate's folder. None if what was typed is a model's name."""
    folder = Path(typed)
    is_folder = folder.name != typed or (folder / TUMOUR).is_dir()
    return Bundle.open(folder / TUMOUR) if is_folder else None


def _line(change: "Change") -> str:
    difference = change.difference
    head = f"{change.cases_of}, {change.measure} ({difference.patients} patients)"
    if difference.value is None:
        return f"{head}: too few to tell"
    return (
        f"{head}: {change.current.value:.3f} to {change.candidate.value:.3f}, "
        f"{difference.value:+.3f} ({difference.low:+.3f} to {difference.high:+.3f})"
    )
