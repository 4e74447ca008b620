"""nnU-Net's raw datasets, and the Medical Segmentation Decathlon's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from candidscan.bench.datasets.importers.draft import Draft, kept_parts, laid_out_as, read_json
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.readers.nifti import DAMAGE, NIBABEL_DAMAGE

SUBSETS = {"Tr": "train", "Ts": "test"}
IGNORE = "ignore"


def import_nnunet(root: Path, draft: Draft, *, channel: int, keep: Sequence[str]) -> None:
    """Add the cases of an nnU-Net or Decathlon folder to the draft.

    `keep` names the structures that make up the lesion, where there are several.
    """
    path = root / "dataset.json"
    description = read_json(path)
    with laid_out_as("an nnU-Net or Decathlon dataset", path):
        channels = description.get("channel_names") or description["modality"]
        if str(channel) not in channels:
            raise UnreadableError(str(path), f"it has no channel {channel}, only {channels}")
        regions = _regions(description["labels"])
        ignored = regions.pop(IGNORE, [])
        names = kept_parts(path, {name: name for name in regions}, keep)
        kept = [value for name in names for value in regions[name]]
        named = {0, *ignored, *(value for values in regions.values() for value in values)}
        ending = description.get("file_ending", ".nii.gz")
    contrast = channels[str(channel)]
    kind = {"modality": "CT"} if contrast.upper() == "CT" else {"sequence": contrast}
    if len(channels) > 1:
        draft.notes.append(f"Channel {channel} of {channels} is used; --channel takes another.")
    for subset, split in SUBSETS.items():
        labels = root / f"labels{subset}"
        unmatched = set(labels.glob(f"[!.]*{ending}"))
        for name, image, stacked in _images(root / f"images{subset}", ending, channel):
            label = labels / f"{name}{ending}"
            unmatched.discard(label)
            with draft.going_on():
                image = _channel_of(image, channel, draft) if stacked and channel else image
                cells: dict[str, Any] = {"mask": label if label.exists() else None}
                if not label.exists() and split == "train":
                    draft.problems.append(f"{label}: it is missing, so {name} has no outline")
                elif label.exists() and (ignored or len(names) < len(regions)):
                    values = read_label_map(label)
                    if unnamed := set(np.unique(values.voxels).astype(int).tolist()) - named:
                        draft.problems.append(f"{label}: {path.name} names no label {min(unnamed)}")
                    cells["mask"] = draft.new_mask(name, values, np.isin(values.voxels, kept))
                    doubted = np.isin(values.voxels, ignored)
                    if doubted.any():
                        cells["uncertain"] = draft.new_mask(name, values, doubted)
                draft.add(name, image, **cells, **kind, split=split)
        draft.problems += [f"{label}: no image belongs to it" for label in sorted(unmatched)]


def _regions(labels: dict[str, Any]) -> dict[str, list[int]]:
    """Return the mask values of each named structure.

    The Decathlon names each value; nnU-Net gives each name a value or a list of them.
    """
    if all(key.isdigit() for key in labels):
        labels = {name: int(key) for key, name in labels.items()}
    values = {name: np.ravel(value).astype(int).tolist() for name, value in labels.items()}
    return {name: each for name, each in values.items() if each != [0]}


def _images(folder: Path, ending: str, channel: int) -> Iterator[tuple[str, Path, bool]]:
    """Each case's name and file, and whether that file holds all channels."""
    files = {path.name.removesuffix(ending): path for path in sorted(folder.glob(f"[!.]*{ending}"))}
    if any(name.endswith("_0000") for name in files):
        for name in dict.fromkeys(name.rpartition("_")[0] for name in files):
            yield name, folder / f"{name}_{channel:04}{ending}", False
    else:
        yield from ((name, path, True) for name, path in files.items())


def _channel_of(path: Path, channel: int, draft: Draft) -> Path:
    try:
        image: Any = nibabel.load(path)
        volume = image.slicer[:, :, :, channel]
    except (*DAMAGE, *NIBABEL_DAMAGE, IndexError) as error:
        raise UnreadableError(str(path), f"its channel {channel} cannot be read") from error
    written = draft.new_file(path.name.partition(".")[0], ".nii.gz")
    nibabel.save(volume, written)
    return written
