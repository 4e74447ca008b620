"""Following the registry, so that a running app serves a new model without a restart."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from candidscan.data.vocabulary import Sequence
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.tumour import TumourModel
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import Bundle, BundleError
from candidscan.models.lineup import SiteModel
from candidscan.models.registry import Registry

Model = TypeVar("Model")
LoadAdded = Callable[[Bundle], AddedModel]


def serving_pipeline(registry: Registry, load_added: LoadAdded = AddedModel) -> Pipeline:
    """Return the pipeline of whichever models serve at the moment of each scan."""
    installed = Installed(registry, load_added)
    return Pipeline(registry.bundles, installed.by_sequence, installed.promoted)


def pipeline_of(bundles: Path, bundle: Bundle) -> Pipeline:
    """Return a pipeline in which only this model answers, whether or not it serves."""
    if bundle.card.description is None:
        tumour = TumourModel(bundle)
        return Pipeline(bundles, promoted=lambda: tumour)
    model = AddedModel(bundle)
    return Pipeline(bundles, lambda: dict.fromkeys(model.description.sequences, model), only=model)


class Installed:
    """Loads the models that serve, and no other."""

    def __init__(self, registry: Registry, load_added: LoadAdded = AddedModel) -> None:
        self._registry = registry
        self._added, self._promoted = _Loaded(load_added), _Loaded(TumourModel)

    def by_sequence(self) -> dict[Sequence, AddedModel]:
        added = [each for each in self._registry.lineup().models if not each.is_tumour_model]
        loaded = self._added.of(each for each in added if each.serves)
        return {sequence: model for entry, model in loaded for sequence in entry.serves}

    def promoted(self) -> TumourModel | None:
        tumour = self._registry.lineup().tumour
        loaded = self._promoted.of([] if tumour.is_shipped else [tumour])
        return next((model for _, model in loaded), None)


class _Loaded(Generic[Model]):
    def __init__(self, load: Callable[[Bundle], Model]) -> None:
        self._load = load
        self._models: dict[tuple[Path, str], Model | None] = {}

    def of(self, entries: Iterable[SiteModel]) -> list[tuple[SiteModel, Model]]:
        known, models, loaded = self._models, {}, []
        for entry in entries:
            assert entry.bundle
            # A number comes free when its model is removed, so the folder alone is not enough.
            key = entry.folder, entry.bundle.card.key
            models[key] = model = known[key] if key in known else self._open(entry.bundle)
            if model:
                loaded.append((entry, model))
        self._models = models
        return loaded

    def _open(self, bundle: Bundle) -> Model | None:
        try:
            return self._load(bundle)
        except BundleError as error:
            logging.getLogger(__name__).warning("A model is damaged and left out: %s", error)
            return None
