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
CHANNELS = (1, 3)
FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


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
    """Any network that takes one image. ONNX Runtime's errors share no base but `Exception`."""

    def __init__(self, weights: Path, output: str | None) -> None:
        try:
            self._session = _session(weights)
        except Exception as error:
            cause = "it must be one ONNX file with its weights inside (external_data=False)"
            raise BundleError(f"the network does not load; {cause}: {error}") from error
        inputs, outputs = self._session.get_inputs(), [o.name for o in self._session.get_outputs()]
        self._output = output or outputs[0]
        if self._output not in outputs:
            raise BundleError(f"the network has no output {output}, only {', '.join(outputs)}")
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in FLOATS else []
        if len(shape) != 4 or not set(shape[1::2]) & set(CHANNELS):
            raise BundleError("the network must take one batch of float images, of 1 or 3 channels")
        self._input, self._channels_first = inputs[0], shape[1] in CHANNELS
        self.channels: int = shape[1 if self._channels_first else 3]
        sides = shape[2:] if self._channels_first else shape[1:3]
        self.fixed_sides = {side for side in sides if isinstance(side, int)}

    def __call__(self, image: NDArray[np.floating]) -> NDArray[np.float32]:
        """`image` has its channels last."""
        batch = (np.moveaxis(image, -1, 0) if self._channels_first else image)[None]
        feed = {self._input.name: np.ascontiguousarray(batch, FLOATS[self._input.type])}
        try:
            output = np.asarray(self._session.run([self._output], feed)[0], np.float32)
        except Exception as error:
            raise BundleError(f"the network fails on an image: {error}") from error
        if not np.isfinite(output).all():
            raise BundleError("the network's output is not finite")
        return output
