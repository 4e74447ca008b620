"""ONNX Runtime sessions."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import onnxruntime


class Network:
    """A network that takes one normalized slice. Safe to call from several threads."""

    def __init__(self, weights: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Two networks take turns on the same cores; a spinning idle one slows the other.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The shipped weights are 8-bit, which only the CPU provider runs natively.
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def __call__(self, image: NDArray[np.float32], *outputs: str) -> list[NDArray[np.float32]]:
        results = self._session.run(list(outputs), {"image": image[None, None]})
        if not all(np.isfinite(result).all() for result in results):
            raise FloatingPointError("the network's output is not finite")
        return [result[0] for result in results]
