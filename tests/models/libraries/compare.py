"""Describe and add each export that `train.py` made, and compare its answers with its library's.

    python compare.py OUT [START_OF_NAME]

It runs in the project's environment, outside CI, and prints the figures of docs/adding-models.md.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from candidscan.bench.running.adding import add_model
from candidscan.bench.running.describing import describe
from candidscan.bench.running.predict import predict
from candidscan.data.tables.manifest import read_manifest
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.supplied import Supplied
from candidscan.models.bundle import SHIPPED, Bundle
from candidscan.models.description import Description
from candidscan.models.registry import Registry

ALWAYS = {"test_tier": "development", "test_data": "patients kept from training"}


def dice(pairs):
    """Pooled over all voxels."""
    both = sum(np.count_nonzero(ours & theirs) for ours, theirs in pairs)
    return 2 * both / sum(np.count_nonzero(each) for pair in pairs for each in pair)


def agreement(folder, model, cases):
    theirs, pipeline, labels = np.load(folder / "answers.npz"), Pipeline(), model.description.labels
    answers = predict(pipeline, cases, lambda case: Supplied(sequence=case.text("sequence")), model)
    answers = [each for each in answers if each.label]
    if model.description.kind == "classifier":
        pairs = [(each, theirs[each.case.case_id]) for each in answers]
        same = sum(ours.label == labels[scores.argmax()] for ours, scores in pairs)
        gaps = [np.abs([ours.scores[x] for x in labels] - scores).max() for ours, scores in pairs]
        return f"same class on {same} of {len(pairs)}; median score gap {np.median(gaps):.4f}"
    if model.description.together:
        own = [(x, x.scan.grid.to_display(theirs[x.case.patient_id])) for x in answers[::2]]
        whole, core = [(x.mask, y > 0) for x, y in own], [(x.core, y == 2) for x, y in own]
        return f"Dice {dice(whole):.4f} whole and {dice(core):.4f} core, on {len(own)} studies"
    pairs = [(each.mask[0], theirs[each.case.case_id]) for each in answers]
    same = sum(ours.any() == other.any() for ours, other in pairs)
    marked = sum(other.any() for _, other in pairs)
    return f"same finding on {same} of {len(pairs)} ({marked} marked); Dice {dice(pairs):.4f}"


def compare(folder):
    choices = json.loads((folder / "choices.json").read_text())
    fields = yaml.safe_load(describe(folder / "net.onnx")) | ALWAYS | choices
    cases = read_manifest(folder / "manifest.csv")
    with tempfile.TemporaryDirectory() as scratch:
        registry, described = Registry(Path(scratch), SHIPPED), Description(**fields)
        add_model(folder / "net.onnx", described, cases, registry=registry, bundles=SHIPPED)
        model = AddedModel(Bundle.open(registry.entries()[0]))
        own = [x for x in model.card.metrics if x.key.endswith(("accuracy", "dice", "recall"))]
        print(f"{folder.name}: {agreement(folder, model, cases)}")
        print("  its card:", ", ".join(f"{each.key} {each.value}" for each in own))


if __name__ == "__main__":
    for chosen in sorted(Path(sys.argv[1]).glob(f"{''.join(sys.argv[2:])}*/choices.json")):
        compare(chosen.parent)
