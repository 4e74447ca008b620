"""What a child process does with a network that is being added. It changes nothing of the site."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from candidscan.bench.running.adding import add_model
from candidscan.bench.running.describing import describe
from candidscan.data.errors import UnreadableError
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
    add = partial(add_model, weights, described, registry=registry, bundles=bundles)
    if isinstance(cases, InputFile):
        by_tier = cases_in_zip(cases, described)
        with _files_named_by_line(by_tier):
            add(by_tier, progress=progress)
    else:
        add(cases, progress=progress)
    return Bundle.open(registry.entries()[0])


@contextmanager
def _files_named_by_line(by_tier: dict[Tier, list[Case]]) -> Iterator[None]:
    """A job's error is stored, and a file's own name could be a patient's."""
    try:
        yield
    except UnreadableError as error:
        places = (
            f"The {column} in line {case.row.line} of the {tier} manifest"
            for tier, cases in by_tier.items()
            for case in cases
            for column, path in case.files.items()
            if str(path) == error.source
        )
        raise UnreadableError(next(places, "A file in the zip"), error.cause) from error
