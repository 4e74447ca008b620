"""`candidscan models describe` and `add`: taking in someone else's network."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from candidscan.commands.options import failures_named
from candidscan.data.errors import UnreadableError
from candidscan.models.bundle import BundleError
from candidscan.models.description import Description, DescriptionError
from candidscan.models.tier import Tier
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.models.process import ModelLimits, run_confined
from candidscan.settings import Settings
from candidscan.terminal import counting, print_lines, tell


@failures_named()
def add(
    network: Annotated[Path, Argument(help="An ONNX segmenter, classifier or detector.")],
    description: Annotated[Path, Argument(help="A YAML file that says how to run it.")],
    manifest: Annotated[
        list[str],
        Option(
            metavar="[TIER=]PATH",
            help="Labelled cases that it was not trained on. For a card with both tiers, give "
            "development=PATH and external=PATH.",
        ),
    ],
) -> None:
    """Check a network, measure its card, and run it in shadow. It serves what no model covers."""
    from candidscan.bench.running.adding import held_out
    from candidscan.data.tables.manifest import read_manifest
    from candidscan.models.figures import metric_words
    from candidscan.service.models.tasks import measure_model
    from candidscan.service.models.upload import scratch_folder

    settings = Settings()
    limits = replace(settings.model_limits(), low_priority=False)
    described = _read(description, network, limits)
    paths = dict(_with_tier(each, described.test_tier) for each in manifest)
    if len(paths) < len(manifest):
        cause = "give one for each tier, as development=PATH and external=PATH"
        raise BadParameter(cause, param_hint="--manifest")
    cases = {tier: read_manifest(path) for tier, path in paths.items()}
    models = settings.models()
    models.check_name(described.name)
    with scratch_folder() as scratch:
        task = partial(measure_model, network, settings.bundles, scratch, described, cases)
        try:
            with counting("Measuring") as progress:
                bundle = run_confined(task, limits, progress=progress)
        except BundleError as error:
            raise BundleError(f"{network} was not added: {error}") from error
        outcome = models.take_in(OPERATOR, bundle)
    for tier, rows in cases.items():
        if left_out := len(rows) - len(held_out(rows)):
            tell(
                f"Left out {left_out:,} of {len(rows):,} rows, of training or validation patients."
            )
        heading = f"{tier.capitalize()} tier. " * (len(cases) > 1)
        print_lines(*(heading + metric_words(x) for x in bundle.card.metrics if x.tier is tier))
    tell(outcome)


def _read(description: Path, network: Path, limits: ModelLimits) -> Description:
    """Read a description. If it has wrong fields, name those that do not fit the network too."""
    from candidscan.bench.running.describing import misfits

    try:
        return Description.parse(str(description), description.read_bytes())
    except DescriptionError as error:
        if error.rest is None:
            raise
        more = run_confined(partial(misfits, network, error.rest), limits).split("; ")
        faults = [each for each in more if each and each.partition(":")[0] not in error.wrong]
        raise UnreadableError(error.source, "; ".join([error.cause, *faults])) from error


def _with_tier(given: str, usual: Tier) -> tuple[Tier, Path]:
    word, _, path = given.partition("=")
    return (
        (Tier(word.lower()), Path(path))
        if path and word.lower() in list(Tier)
        else (usual, Path(given))
    )


@failures_named()
def describe(
    network: Annotated[Path, Argument(help="An ONNX segmenter, classifier or detector.")],
) -> None:
    """Print a description of a network for `models add`, with the open choices as comments."""
    from candidscan.service.models.tasks import describe_network

    limits = replace(Settings().model_limits(), low_priority=False)
    try:
        print_lines(*run_confined(partial(describe_network, network), limits).splitlines())
    except BundleError as error:
        raise BundleError(f"{network} cannot be described: {error}") from error
