"""`candidscan models add`: taking in someone else's network."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from candidscan.commands.options import failures_named
from candidscan.models.bundle import BundleError
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.models.process import run_confined
from candidscan.settings import Settings
from candidscan.terminal import counting, print_lines, tell


@failures_named()
def add(
    network: Annotated[Path, Argument(help="An ONNX segmenter, classifier or detector.")],
    description: Annotated[Path, Argument(help="A YAML file that says how to run it.")],
    manifest: Annotated[Path, Option(help="Labelled cases that it was not trained on.")],
) -> None:
    """Check a network, measure its card, and run it in shadow. It serves what no model covers."""
    from candidscan.bench.running.adding import held_out
    from candidscan.data.tables.manifest import read_manifest
    from candidscan.models.description import Description
    from candidscan.models.figures import metric_words
    from candidscan.service.models.tasks import measure_model
    from candidscan.service.models.upload import scratch_folder

    described, cases, settings = Description.read(description), read_manifest(manifest), Settings()
    models, limits = settings.models(), replace(settings.model_limits(), low_priority=False)
    models.check_name(described.name)
    with scratch_folder() as scratch:
        task = partial(measure_model, network, settings.bundles, scratch, (described, cases))
        try:
            with counting("Measuring") as progress:
                bundle = run_confined(task, limits, progress=progress)
        except BundleError as error:
            raise BundleError(f"{network} was not added: {error}") from error
        outcome = models.take_in(OPERATOR, bundle)
    if left_out := len(cases) - len(held_out(cases)):
        tell(f"Left out {left_out:,} of {len(cases):,} rows, of training or validation patients.")
    print_lines(*map(metric_words, bundle.card.metrics))
    tell(outcome)
