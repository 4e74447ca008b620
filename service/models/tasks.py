"""What a child process does with a network that is being added. It changes nothing of the site."""

from pathlib import Path

from candidscan.bench.running.adding import add_model
from candidscan.bench.running.describing import describe
from candidscan.data.readers.files import InputFile
from candidscan.data.tables.manifest import Case
from candidscan.inference.networks.candidates import Progress
from candidscan.models.bundle import Bundle
from candidscan.models.description import Description
from candidscan.models.registry import Registry
from candidscan.models.tier import Tier
from candidscan.service.models.upload import cases_in_zip


def describe_network(weights: Path, _progress: Progress) -> str:
    """Return a draft of a network's description."""
    return describe(weights)


def measure_model(
    weights: Path,
    bundles: Path,
    scratch: Path,
    described: Description,
    cases: dict[Tier, list[Case]] | InputFile,
    progress: Progress,
) -> Bundle:
    """Check and measure a network, and return its bundle, which lies under `scratch`.

    `cases` are each tier's, or a zip that holds them.
    """
    registry = Registry(scratch, bundles)
    by_tier = cases_in_zip(cases, described) if isinstance(cases, InputFile) else cases
    add_model(weights, described, by_tier, registry=registry, bundles=bundles, progress=progress)
    return Bundle.open(registry.entries()[0])
