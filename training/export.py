"""From torch modules to small ONNX files."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

OPSET = 18
# Seven-bit weights cannot overflow on processors without VNNI, so results agree across machines.
PORTABLE_WEIGHTS = {"per_channel": True, "reduce_range": True}
MOST_HEAD_FILTERS = 4
FEWEST_HALVED_WEIGHTS = 10_000

Feed = dict[str, NDArray[np.float32]]


def to_onnx(
    module: torch.nn.Module, inputs: Mapping[str, tuple[int, ...]], outputs: list[str]
) -> onnx.ModelProto:
    """`inputs` gives the shape of each argument of the module, by name and in order."""
    program = torch.onnx.export(
        module.eval(),
        tuple(torch.zeros(shape) for shape in inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter notes the source path of every node.
    for part in (model, graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        part.ClearField("metadata_props")  # type: ignore[attr-defined]
    del graph.value_info[:]
    return model


def store_rounded_weights(model: onnx.ModelProto, path: Path) -> None:
    """Store matrices in 8 bits and other large weights in 16. All are floats again once loaded.

    Rounding the activations too would turn the last bits of a float, in which processors differ,
    into whole steps, and move a verdict.
    """
    graph = model.graph
    matrices = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for stored in list(graph.initializer):
        name, values = stored.name, numpy_helper.to_array(stored)
        if name in matrices:
            scale = (np.abs(values).max(axis=0) / 127).clip(1e-12)
            rounded, floats = (values / scale).round().astype(np.int8), f"{name}_floats"
            graph.initializer.append(numpy_helper.from_array(scale, f"{name}_scale"))
            graph.node.insert(0, helper.make_node("Mul", [floats, f"{name}_scale"], [name]))
        elif values.dtype == np.float32 and values.size >= FEWEST_HALVED_WEIGHTS:
            rounded, floats = values.astype(np.float16), name
        else:
            continue
        stored.CopyFrom(numpy_helper.from_array(rounded, f"{name}_levels"))
        cast = helper.make_node("Cast", [stored.name], [floats], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)
    onnx.save(model, path)


class _Feeds(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _heads(graph: onnx.GraphProto) -> list[str]:
    """The names of the convolutions that give logits, and of every node that follows from one."""
    filters = {each.name: each.dims[0] for each in graph.initializer if each.dims}
    names: list[str] = []
    logits: set[str] = set()
    for node in graph.node:
        gives_logits = node.op_type == "Conv" and filters[node.input[1]] <= MOST_HEAD_FILTERS
        if gives_logits or logits.intersection(node.input):
            names.append(node.name)
            logits.update(node.output)
    return names


def quantize_convolutional(model: onnx.ModelProto, path: Path, feeds: Iterable[Feed]) -> None:
    """Activation ranges come from `feeds`.

    The heads stay in floating point: 8 bits would round their scores to coarse steps, and their
    guard against dividing by zero away.
    """
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        onnx.save(model, prepared)
        quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            _Feeds(feeds),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_exclude=_heads(model.graph),
            activation_type=quantization.QuantType.QUInt8,
            **PORTABLE_WEIGHTS,
        )
