"""`candidscan study`: one command for each experiment. Each imports its experiment when it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from candidscan.bench.choices import Architecture, Budget
from candidscan.commands.bench.metadata import LlmModel, LlmUrl, Reports, language_model
from candidscan.commands.options import (
    Corpus,
    Manifest,
    Manifests,
    OutFolder,
    Scheduler,
    failures_named,
    finish,
    needs_extra,
    workers_at,
)
from candidscan.settings import Settings
from candidscan.terminal import track

if TYPE_CHECKING:
    from candidscan.experiments.retraining.plan import Trial
    from candidscan.inference.pipeline import Pipeline

app = typer.Typer(help="Run an experiment, and store its per-case results.", no_args_is_help=True)


def _multiple_of_32(value: int) -> int:
    if value % 32:
        raise typer.BadParameter("give a multiple of 32")
    return value


Seeds = Annotated[int, Option(min=1, help="Each seed holds out another third.")]
Steps = Annotated[int, Option(min=10, help="Batches in each trial.")]
SizePx = Annotated[int, Option(min=32, callback=_multiple_of_32, help="The networks' input size.")]
Work = Annotated[Path, Option(file_okay=False, help="For files that are not results.")]
TestOnly = Annotated[
    list[Path] | None, Option(help="A manifest to score and never train on. May be repeated.")
]
COMPARED = (Architecture.CNN, Architecture.TRANSFORMER, Architecture.HYBRID)


def _sweep(trials: list["Trial"], out: Path, scheduler: str | None) -> None:
    with needs_extra("train"):
        from candidscan.experiments.retraining.sweep import run_sweep
    with workers_at(scheduler) as workers:
        run_sweep(trials, out, workers)


def _pipeline() -> "Pipeline":
    from candidscan.inference.pipeline import Pipeline

    return Pipeline(Settings().bundles)


def _resolved(paths: list[Path] | None) -> list[Path]:
    return list(dict.fromkeys(path.resolve() for path in paths or []))


@app.command()
@failures_named()
def leakage(
    manifests: Manifests,
    out: OutFolder,
    network: Annotated[Architecture, Option(help="What to train.")] = Architecture.CNN,
    seeds: Seeds = 3,
    steps: Steps = Budget.steps,
    size_px: SizePx = Budget.size_px,
    scheduler: Scheduler = None,
) -> None:
    """Train with slices mixed and with patients apart, on outlines and on boxes."""
    from candidscan.experiments.retraining.leakage import draw_leakage
    from candidscan.experiments.retraining.plan import leakage_trials

    budget = Budget(steps=steps, size_px=size_px)
    _sweep(leakage_trials(_resolved(manifests), network, budget, seeds), out, scheduler)
    draw_leakage(out)
    finish(out)


@app.command()
@failures_named()
def transfer(
    manifests: Manifests,
    out: OutFolder,
    test_only: TestOnly = None,
    network: Annotated[
        list[Architecture] | None,
        Option(help="May be repeated; the first fills the matrix. Else cnn, transformer, hybrid."),
    ] = None,
    seeds: Seeds = 3,
    steps: Steps = Budget.steps,
    size_px: SizePx = Budget.size_px,
    scheduler: Scheduler = None,
) -> None:
    """Train on each manifest and on all of them, test on each, and compare architectures."""
    from candidscan.experiments.retraining.plan import transfer_trials
    from candidscan.experiments.retraining.transfer import draw_transfer

    sources, others = _resolved(manifests), _resolved(test_only)
    budget = Budget(steps=steps, size_px=size_px)
    networks = list(dict.fromkeys(network or COMPARED))
    _sweep(transfer_trials(sources, others, networks, budget, seeds), out, scheduler)
    draw_transfer(out)
    finish(out)


@app.command()
@failures_named()
def ablation(
    manifests: Manifests,
    out: OutFolder,
    test_only: TestOnly = None,
    seeds: Seeds = 3,
    steps: Steps = Budget.steps,
    size_px: SizePx = Budget.size_px,
    scheduler: Scheduler = None,
) -> None:
    """Train with and without normalization and augmentation."""
    from candidscan.experiments.retraining.plan import ablation_trials
    from candidscan.experiments.retraining.transfer import draw_ablation

    budget = Budget(steps=steps, size_px=size_px)
    trials = ablation_trials(_resolved(manifests), _resolved(test_only), budget, seeds)
    _sweep(trials, out, scheduler)
    draw_ablation(out)
    finish(out)


@app.command()
@failures_named()
def nnunet(
    manifest: Manifest,
    out: OutFolder,
    programs: Annotated[
        Path, Option(exists=True, file_okay=False, help="The folder of nnUNetv2_train.")
    ],
    work: Work = Path("runs/nnunet"),
) -> None:
    """Export a split, train the real nnU-Net on it for one epoch, and score its predictions."""
    from candidscan.experiments.retraining.nnunet import run_nnunet_experiment

    with workers_at(None) as workers:
        run_nnunet_experiment(manifest, programs, out, work.resolve(), workers)
    finish(out)


@app.command()
@failures_named()
def subgroups(
    corpus: Corpus, out: OutFolder, work: Work = Path("runs/subgroups"), scheduler: Scheduler = None
) -> None:
    """Evaluate the models in use on their test patients, and on the external sets."""
    from candidscan.experiments.shipped_models.subgroups import run_subgroups_experiment

    with workers_at(scheduler) as workers:
        run_subgroups_experiment(corpus.resolve(), Settings().bundles, out, work.resolve(), workers)
    finish(out)


@app.command()
@failures_named()
def shortcuts(corpus: Corpus, out: OutFolder) -> None:
    """Guess the type and the source without the lesion, and run the model with it painted out."""
    from candidscan.experiments.shipped_models.shortcuts import run_shortcuts_experiment

    run_shortcuts_experiment(corpus, _pipeline(), out, track)
    finish(out)


@app.command()
@failures_named()
def diseases(corpus: Corpus, out: OutFolder) -> None:
    """Count what the models call other diseases, on unseen teaching patients."""
    from candidscan.experiments.shipped_models.diseases import run_diseases_experiment

    run_diseases_experiment(corpus, _pipeline(), out, track)
    finish(out)


@app.command()
@failures_named()
def noise(
    corpus: Corpus,
    out: OutFolder,
    install: Annotated[bool, Option("--install", help="Make `follow` use this floor.")] = False,
) -> None:
    """Measure how lesions seem to change when a scan is only moved, resliced and made noisier."""
    from candidscan.experiments.shipped_models.noise import run_noise_experiment
    from candidscan.models.noise_floor import FLOOR_FILE

    floor = run_noise_experiment(corpus, _pipeline(), out, track)
    if install:
        FLOOR_FILE.write_text(floor.model_dump_json(indent=2) + "\n", encoding="utf-8")
    finish(out)


@app.command()
@failures_named()
def follow(corpus: Corpus, out: OutFolder) -> None:
    """Follow external scans that were moved and given a planted lesion."""
    from candidscan.experiments.shipped_models.following import run_follow_experiment

    run_follow_experiment(corpus, _pipeline(), out, track)
    finish(out)


@app.command()
@failures_named()
def identity(corpus: Corpus, out: OutFolder) -> None:
    """Count how often two people are told apart, and one person's visits are registered."""
    from candidscan.experiments.shipped_models.following import run_identity_experiment

    run_identity_experiment(corpus, out, track)
    finish(out)


@app.command()
@failures_named()
def loop(
    corpus: Corpus,
    out: OutFolder,
    work: Work = Path("runs/loop"),
    uploads: Annotated[int, Option(min=1, help="Pictures that the new source sends.")] = 400,
    steps: Annotated[int, Option(min=1, help="Batches of fine-tuning.")] = 200,
) -> None:
    """Report a new source's errors, fine-tune on them, and measure the gain and the loss."""
    with needs_extra("train"):
        from candidscan.experiments.retraining.loop import run_loop_experiment

    run_loop_experiment(
        corpus, Settings().bundles, out, work, uploads=uploads, steps=steps, track=track
    )
    finish(out)


@app.command()
@failures_named()
def duplicates(corpus: Corpus, out: OutFolder) -> None:
    """Search the corpus for reposted and planted copies."""
    from candidscan.experiments.datasets.duplicates import run_duplicates_experiment

    run_duplicates_experiment(corpus, out, track)
    finish(out)


@app.command()
@failures_named()
def metadata(
    reports: Reports,
    out: OutFolder,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_reports: Annotated[
        int | None, Option(min=1, help="Send only the first so many of the real reports.")
    ] = None,
) -> None:
    """Measure the rules, and a language model, on real and on synthetic reports."""
    from candidscan.experiments.datasets.metadata import run_metadata_experiment

    model = language_model(llm_url, llm_model)
    models = {str(llm_model): model} if model else {}
    with workers_at(None) as workers:
        run_metadata_experiment(reports, models, out, workers, most_for_models=llm_reports)
    finish(out)


@app.command()
@failures_named()
def scale(
    manifest: Manifest,
    out: OutFolder,
    cases: Annotated[
        list[int] | None, Option(min=1, help="A size to run. May be repeated; else 1000 and 10000.")
    ] = None,
) -> None:
    """Time predict and evaluate on a manifest that is repeated up to each size."""
    from candidscan.experiments.benchmark.scale import run_scale_experiment

    run_scale_experiment(manifest, cases or [1000, 10_000], out)
    finish(out)


@app.command()
@failures_named()
def fusion(
    corpus: Corpus,
    out: OutFolder,
    validation: Annotated[
        bool, Option("--validation", help="Use the validation patients instead.")
    ] = False,
) -> None:
    """Measure what reading contrast T1 and FLAIR together gains or loses."""
    from candidscan.experiments.shipped_models.fusion import run_fusion_experiment

    run_fusion_experiment(corpus, _pipeline(), out, track, validation=validation)
    finish(out)


@app.command()
@failures_named()
def location(corpus: Corpus, out: OutFolder) -> None:
    """Measure registration across sequences, and the locations given to planted lesions."""
    from candidscan.experiments.shipped_models.location import run_location_experiment

    run_location_experiment(corpus, out, track)
    finish(out)
