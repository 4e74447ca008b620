"""`candidscan train` and `candidscan finetune`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import (
    Corpus,
    OptionalCorpus,
    OutFolder,
    failures_named,
    needs_extra,
)
from candidscan.settings import Settings
from candidscan.terminal import tell, track

app = typer.Typer()


class Stage(StrEnum):
    GATE = "gate"
    TUMOUR = "tumour"
    CALIBRATION = "calibration"
    CARDS = "cards"


@app.command()
@failures_named()
def train(
    corpus: Corpus,
    out: Annotated[Path, Option(file_okay=False, help="Where bundles go.")] = Path("runs/bundles"),
    work: Annotated[
        Path, Option(file_okay=False, help="Checkpoints; a run goes on from those it finds.")
    ] = Path("runs"),
    stage: Annotated[
        list[Stage] | None, Option(help="Run only this stage. May be repeated.")
    ] = None,
    config: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="The run's TOML file, if not the shipped one."),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Batches for the tumour network.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Seeds sampling and augmentation.")] = None,
    start_from: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="A tumour bundle to go on training from."),
    ] = None,
    external: Annotated[
        bool, Option(help="Also score the external sets. For a final model only.")
    ] = False,
) -> None:
    """Train the models on the committed patient splits, and measure their cards."""
    from candidscan.bench.cards.calibration import calibrate
    from candidscan.bench.cards.measuring import held_out_cases, held_out_table, measure_cards
    from candidscan.inference.pipeline import Pipeline

    stages = stage or list(Stage)
    if {Stage.GATE, Stage.TUMOUR} & set(stages):
        with needs_extra("train"):
            from candidscan.training.gate.bundle import train_gate
            from candidscan.training.run import Run
            from candidscan.training.tumour.bundle import train_tumour
            from candidscan.training.tumour.configuration import (
                SHIPPED_CONFIGURATION,
                Configuration,
            )
        stated = Configuration.read(config or SHIPPED_CONFIGURATION)
        configuration = stated.overridden(steps=steps, seed=seed, start=start_from)
        run = Run(corpus=corpus, work=work, out=out, seed=seed or 0, track=track)
        if Stage.GATE in stages:
            train_gate(run)
        if Stage.TUMOUR in stages:
            train_tumour(run, configuration)
    if Stage.CALIBRATION in stages:
        calibrate(out, corpus, track)
    if Stage.CARDS in stages:
        cases = held_out_cases(corpus, external=external)
        measure_cards(out, held_out_table(Pipeline(out), cases, track))
    tell(f"The bundles are in {out}. Set CANDIDSCAN_BUNDLES to that folder to use them.")


@app.command()
@failures_named()
def finetune(
    manifest: Annotated[Path, Argument(help="The train.csv of `candidscan review export`.")],
    out: OutFolder,
    corpus: OptionalCorpus = None,
    steps: Annotated[int, Option(min=1, help="Batches of 24.")] = 300,
    seed: Annotated[int, Option(min=0, help="Seeds sampling and augmentation.")] = 0,
) -> None:
    """Train the serving tumour model further on a site's reviewed scans, into a candidate.

    With the corpus, most of each batch is its training slices, so that less is forgotten.
    """
    from candidscan.bench.cards.calibration import calibrate

    with needs_extra("train"):
        from candidscan.training.tumour.finetuning import finetune, starting_bundle

    pipeline = Settings().pipeline()
    if starting_bundle(pipeline) != pipeline.tumour.bundle:
        tell(
            "The serving model cannot be trained further, so training starts from the shipped one."
        )
    finetune(pipeline, manifest, out, corpus=corpus, steps=steps, seed=seed, track=track)
    if corpus:
        calibrate(out, corpus, track)
    else:
        tell("Without the corpus it is not calibrated, so it gives no probability or error risk.")
    tell(f"The candidate is in {out}. Next: candidscan models compare {out} --regression CSV")
