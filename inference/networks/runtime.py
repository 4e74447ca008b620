"""ONNX Runtime sessions."""

import ctypes
import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import onnxruntime
from onnxruntime.capi import build_and_package_info

from candidscan.models.bundle import BundleError

Provider = tuple[str, dict[str, str]]
CPU: Provider = ("CPUExecutionProvider", {})
CUDA: Provider = ("CUDAExecutionProvider", {"use_tf32": "0"})
AGREEMENT = 0.02
# By CUDA's major version, from NVIDIA's table of minor version compatibility.
OLDEST_DRIVERS = {12: 525, 13: 580}
MOST_CHANNELS = 16
LARGEST_BATCH = 64
INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def _session(
    weights: Path, provider: Provider = CPU, *, in_floats: bool = False
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Networks take turns on the same cores; a spinning idle one slows the other.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # CUDA has no 8-bit convolution. Unfused, the same rounding runs around float ones.
    options.add_session_config_entry("session.disable_quant_qdq", str(int(in_floats)))
    options.log_severity_level = 4  # failures are raised, and need no second report
    return onnxruntime.InferenceSession(weights, options, [provider], enable_fallback=0)


def cuda_needs() -> str:
    """What the installed ONNX Runtime needs before it can use a GPU."""
    version = getattr(build_and_package_info, "cuda_version", "")
    if not version:
        return "this build of ONNX Runtime has no CUDA support"
    major = int(version.partition(".")[0])
    driver = f"NVIDIA driver {OLDEST_DRIVERS[major]} or later, " if major in OLDEST_DRIVERS else ""
    return f"it needs {driver}CUDA {major} (built with {version}) and cuDNN 9"


def _has_cuda_driver() -> bool:
    """onnxruntime-gpu lists CUDA on any machine."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return CUDA[0] in onnxruntime.get_available_providers()


def _on_cuda(
    weights: Path, reference: onnxruntime.InferenceSession
) -> onnxruntime.InferenceSession:
    """Only if a trial slice gives what it gives on the CPU."""
    onnxruntime.set_default_logger_severity(4)
    with redirect_stdout(io.StringIO()):  # it prints each library that it does not find
        onnxruntime.preload_dlls()
    session = _session(weights, CUDA, in_floats=True)
    if session.get_providers()[0] != CUDA[0]:
        raise RuntimeError("the CUDA or cuDNN libraries did not load")
    rng = np.random.default_rng(0)
    feed = {each.name: rng.random(each.shape, np.float32) for each in reference.get_inputs()}
    for found, wanted in zip(session.run(None, feed), reference.run(None, feed), strict=True):
        if np.abs(found - wanted).mean() > AGREEMENT * (1 + np.abs(wanted).mean()):
            raise RuntimeError("its results differ from the CPU's")
    return session


class Network:
    """A network that takes one normalized slice. Safe to call from several threads."""

    def __init__(self, weights: Path) -> None:
        self._session, self.why_not_cuda = _session(weights), "no NVIDIA driver was found"
        if _has_cuda_driver():
            try:
                self._session, self.why_not_cuda = _on_cuda(weights, self._session), ""
            except Exception as error:  # ONNX Runtime's errors share no other base
                self.why_not_cuda = str(error).strip().partition("\n")[0] or type(error).__name__
        if self.why_not_cuda:
            self.why_not_cuda += f"; {cuda_needs()}"
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.outputs = {output.name for output in self._session.get_outputs()}
        self.provider: str = self._session.get_providers()[0]

    def __call__(
        self, image: NDArray[np.float32], *outputs: str, **inputs: NDArray[np.float32]
    ) -> list[NDArray[np.float32]]:
        """Run it on one slice. Of the further `inputs`, it is given those that it takes."""
        inputs["image"] = image[None]
        results = self._session.run(
            list(outputs), {name: inputs[name][None] for name in self._inputs}
        )
        if not all(np.isfinite(result).all() for result in results):
            raise FloatingPointError("the network's output is not finite")
        return [result[0] for result in results]


class ForeignNetwork:
    """Any network that takes one image or volume. Raises BundleError for all that goes wrong.

    ONNX Runtime's errors share no base but `Exception`.
    """

    def __init__(self, weights: Path) -> None:
        try:
            self._session = _session(weights)
        except Exception as error:
            raise BundleError(f"the network does not load: {error}") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise BundleError(f"the network must have one input, and it has {len(inputs)}")
        self._input = inputs[0]
        shape = [side if isinstance(side, int) else None for side in self._input.shape]
        counts = {at: shape[at] or 0 for at in (1, -1)} if len(shape) in (4, 5) else {}
        axes = [at for at, count in counts.items() if 0 < count <= MOST_CHANNELS]
        if not axes or self._input.type not in INPUT_TYPES or (shape[0] or 1) > LARGEST_BATCH:
            raise BundleError(
                f"the network must take up to {LARGEST_BATCH} images or volumes, in floats or "
                f"bytes, of up to {MOST_CHANNELS} channels; it takes {self._input.type} of shape "
                f"{self._input.shape}"
            )
        channel_axis = min(axes, key=counts.__getitem__)
        self._batch, self.channels = shape[0] or 1, counts[channel_axis]
        self.channels_first = channel_axis == 1
        self.sides: list[int | None] = shape[2:] if self.channels_first else shape[1:-1]
        self.takes_bytes = INPUT_TYPES[self._input.type] is np.uint8
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, image: NDArray[np.floating]) -> dict[str, NDArray[np.float32]]:
        """Return each output by name, for a batch of one. `image` has its channels last."""
        image = image.round().clip(0, 255) if self.takes_bytes else image
        image = np.moveaxis(image, -1, 0) if self.channels_first else image
        batch = np.broadcast_to(image, (self._batch, *image.shape))
        feed = {self._input.name: np.ascontiguousarray(batch, INPUT_TYPES[self._input.type])}
        try:
            outputs = self._session.run(None, feed)
        except Exception as error:
            raise BundleError(f"the network fails on an image: {error}") from error
        return {
            name: np.asarray(np.atleast_1d(each)[: 1 if self._batch > 1 else None], np.float32)
            for name, each in zip(self.outputs, outputs, strict=True)
            if isinstance(each, np.ndarray) and each.dtype.kind in "biuf"
        }
