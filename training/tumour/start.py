"""The weights that a run starts from: a public encoder, or the bundle of an earlier run."""

import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download

from candidscan.models.bundle import CARD_FILE, FLOATS_FILE, WEIGHTS_FILE, Bundle, BundleError
from candidscan.training.tumour.configuration import Start
from candidscan.training.tumour.network import TumourNet


def starting_network(start: Start, work: Path) -> tuple[TumourNet, Bundle | None]:
    """The network, and the bundle that it came from if any. Raises BundleError."""
    if start.bundle is None:
        assert start.encoder
        return TumourNet.from_encoder(
            Path(hf_hub_download(start.encoder, "model.safetensors"))
        ), None
    folder = _checked_out(start.bundle, start.commit, work) if start.commit else start.bundle
    bundle = Bundle.open(folder)
    return TumourNet.load(floats_of(bundle)), bundle


def floats_of(bundle: Bundle) -> Path:
    if not (bundle.folder / FLOATS_FILE).exists():
        raise BundleError(f"{bundle.folder}: it has no {FLOATS_FILE} to go on training from")
    return bundle.folder / FLOATS_FILE


def _checked_out(bundle: Path, commit: str, work: Path) -> Path:
    folder = work / f"start-{commit}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (CARD_FILE, WEIGHTS_FILE, FLOATS_FILE):
        command = ["git", "show", "--end-of-options", f"{commit}:{(bundle / name).as_posix()}"]
        shown = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=False)
        if shown.returncode:
            cause = "training from it needs a clone with its history, or else --start-from"
            raise BundleError(f"{bundle} of commit {commit} was not found; {cause}")
        (folder / name).write_bytes(shown.stdout)
    return folder
