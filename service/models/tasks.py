"""What a child process does with a network that is being added. It changes nothing of the site."""

from pathlib import Path
from typing import Any

from candidscan.bench.running.adding import add_model
from candidscan.bench.running.describing import describe
from candidscan.inference.networks.candidates import Progress
from candidscan.models.bundle import Bundle
from candidscan.models.registry import Registry


def describe_network(weights: Path, _progress: Progress) -> str:
    """Return a draft of a network's description."""
    return describe(weights)


def measure_model(
    weights: Path, bundles: Path, scratch: Path, inputs: tuple[Any, Any], progress: Progress
) -> Bundle:
    """Check and measure a network, and return its bundle, which lies under `scratch`.

    `inputs` are the description and the cases that `add_model` takes.
    """
    registry = Registry(scratch, bundles)
    add_model(weights, *inputs, registry=registry, bundles=bundles, progress=progress)
    return Bundle.open(registry.entries()[0])
