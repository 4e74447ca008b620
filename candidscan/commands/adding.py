"""`candidscan models add`: taking in someone else's network."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from candidscan.commands.options import failures_named
from candidscan.models.bundle import BundleError
from candidscan.settings import Settings
from candidscan.terminal import print_lines, tell, track


@failures_named()
def add(
    network: Annotated[Path, Argument(help="An ONNX segmenter, classifier or detector.")],
    description: Annotated[Path, Argument(help="A YAML file that says how to run it.")],
    manifest: Annotated[Path, Option(help="Labelled cases that it was not trained on.")],
) -> None:
    """Check a network, measure its card, and serve it for its sequences."""
    from candidscan.bench.running.adding import add_model, held_out
    from candidscan.data.tables.manifest import read_manifest
    from candidscan.models.description import Description
    from candidscan.models.figures import metric_words

    described, cases, settings = Description.read(description), read_manifest(manifest), Settings()
    settings.make_data_folder()
    try:
        card = add_model(
            network,
            described,
            cases,
            registry=settings.registry,
            bundles=settings.bundles,
            track=track,
        )
    except BundleError as error:
        raise BundleError(f"{network} was not added: {error}") from error
    if left_out := len(cases) - len(held_out(cases)):
        tell(f"Left out {left_out:,} of {len(cases):,} rows, of training or validation patients.")
    print_lines(*map(metric_words, card.metrics))
    tell(f"{card.name} now serves {', '.join(described.sequences)}.")
