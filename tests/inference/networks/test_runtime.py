import numpy as np
import pytest

from candidscan.data.readers.reading import read_one
from candidscan.inference.networks import runtime
from candidscan.inference.networks.normalize import model_view
from candidscan.inference.networks.runtime import Network
from candidscan.inference.networks.tumour import sequence_input
from candidscan.inference.parallel import in_parallel


def test_the_network_as_cuda_would_run_it_outlines_as_it_does_in_8_bits(pipeline, tumour_zip):
    scan, model = read_one(tumour_zip), pipeline.tumour
    image, _ = model_view(scan, 18, size_px=model.card.input_px)
    session = runtime._session(model.bundle.weights, in_floats=True)
    sequence = sequence_input("T1c")
    floats = session.run(["outline"], {"image": image[None, None], "sequence": sequence[None]})
    floats, served = floats[0][0] > 0, model.network(image, "outline", sequence=sequence)[0] > 0
    assert (served & floats).sum() > 0.97 * (served | floats).sum()


def test_the_gate_scores_alike_whichever_kernels_compute_it(pipeline, tumour_zip):
    """Unoptimized, ONNX Runtime sums in another order, as another processor does."""
    gate, options = pipeline.gate, runtime.onnxruntime.SessionOptions()
    options.graph_optimization_level = runtime.onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    plain = runtime.onnxruntime.InferenceSession(gate.bundle.weights, options, [runtime.CPU])
    image, _ = model_view(read_one(tumour_zip), 18, size_px=gate.card.input_px)
    outputs, nudged = ["brain", "novelty", "sequence"], image[None, None] * np.float32(1 + 1e-6)
    others = plain.run(outputs, {"image": nudged})
    for served, other in zip(gate.network(image, *outputs), others, strict=True):
        assert served == pytest.approx(other[0], abs=1e-4)


def test_a_driver_without_a_working_gpu_falls_back_in_silence(pipeline, monkeypatch, capfd):
    monkeypatch.setattr(runtime, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(runtime, "CUDA", (runtime.CUDA[0], {"device_id": "999"}))
    network = Network(pipeline.tumour.bundle.weights)
    assert (network.provider, tuple(capfd.readouterr())) == ("CPUExecutionProvider", ("", ""))
    assert "no NVIDIA driver" not in network.why_not_cuda
    assert runtime.cuda_needs() in network.why_not_cuda
    blank = np.zeros((192, 192), np.float32)
    assert network(blank, "type", sequence=sequence_input("T1c"))[0].shape == (4,)


def test_parallel_work_keeps_its_order_and_stops_soon_after_its_reader():
    assert list(in_parallel(str, range(50))) == list(map(str, range(50)))
    started = []
    outcomes = in_parallel(started.append, range(1000))
    next(outcomes)
    outcomes.close()
    assert len(started) < 20
