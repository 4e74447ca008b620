"""A bundle is a folder: `model.onnx`, `card.json`, and `cases.csv` behind the card's figures."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from candidscan.data.errors import CandidScanError
from candidscan.models.card import ModelCard

SHIPPED = Path(__file__).parent / "shipped"
GATE = "gate"
TUMOUR = "tumour"
WEIGHTS_FILE = "model.onnx"
CARD_FILE = "card.json"
CASES_FILE = "cases.csv"
FLOATS_FILE = "floats.safetensors"
"""In a tumour bundle: the float weights that `model.onnx` was made from, for training further."""
VALIDATION_FILE = "validation.csv.gz"
"""In a tumour bundle: the validation answers, with estimates by fits that left out their source."""
ABOVE_ANY_SCORE = 2.0
REPAIR = "restore this bundle, or install it again"


class BundleError(CandidScanError):
    """A bundle that must not serve."""


def weights_hash(folder: Path) -> str:
    with (folder / WEIGHTS_FILE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_card(folder: Path, card: ModelCard) -> None:
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _upgraded(card: ModelCard) -> ModelCard:
    """Give a card from an earlier release the thresholds that were added since.

    Each has the value with which the model answers as it did when its card was measured. The file
    stays as it is, since a folder of bundles may be read-only.
    """
    mark_from = card.thresholds.get("mark_from")
    if mark_from is None:  # the input check
        return card
    added = {"mark_alone_from": mark_from, "mark_strongest_from": mark_from}
    added |= dict.fromkeys(("other_kind_from", "doubt_from", "doubt_alone_from"), ABOVE_ANY_SCORE)
    return card.model_copy(update={"thresholds": added | card.thresholds})


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: ModelCard

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            card = ModelCard.model_validate_json((folder / CARD_FILE).read_bytes())
            actual = weights_hash(folder)
        except OSError as error:
            raise BundleError(f"{error.filename}: {error.strerror}") from error
        except ValidationError as error:
            raise BundleError(f"{folder / CARD_FILE}: not a valid model card; {REPAIR}") from error
        if actual != card.weights_sha256:
            cause = "the weights are not those that the card describes"
            raise BundleError(f"{folder}: {cause}; {REPAIR}")
        return cls(folder, _upgraded(card))

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS_FILE

    @property
    def cases(self) -> Path:
        return self.folder / CASES_FILE
