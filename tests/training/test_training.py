import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from candidscan.bench.datasets.partition import Split  # noqa: E402
from candidscan.bench.datasets.splits import cases_in, read_sources  # noqa: E402
from candidscan.data.readers.reading import read_one  # noqa: E402
from candidscan.data.sample import sample_pixels  # noqa: E402
from candidscan.inference.networks.normalize import normalize_slice  # noqa: E402
from candidscan.inference.networks.runtime import Network  # noqa: E402
from candidscan.inference.networks.tumour import sequence_input  # noqa: E402
from candidscan.models.bundle import FLOATS_FILE, SHIPPED, TUMOUR, Bundle  # noqa: E402
from candidscan.training import anatomy  # noqa: E402
from candidscan.training.export import quantize_convolutional, store_rounded_weights, to_onnx  # noqa: E402
from candidscan.training.gate import heads  # noqa: E402
from candidscan.training.tumour.network import Served, TumourNet  # noqa: E402

T1C = sequence_input("T1c")


def test_the_quantized_network_follows_torch_even_with_an_empty_outline(tmp_path):
    torch.manual_seed(0)
    network, outputs = TumourNet().eval(), ["outline", "presence", "type"]
    torch.nn.init.constant_(network.outline.bias, -30)
    image, _ = normalize_slice(sample_pixels().astype(np.float32), size_px=64)
    feed = {"image": image[None, None], "sequence": T1C[None]}
    exported = to_onnx(Served(network), {name: each.shape for name, each in feed.items()}, outputs)
    quantize_convolutional(exported, tmp_path / "model.onnx", [feed])
    expected = Served(network)(*map(torch.from_numpy, feed.values()))
    served = Network(tmp_path / "model.onnx")(image, *outputs, sequence=T1C)
    for found, wanted in zip(served, expected, strict=True):
        assert found == pytest.approx(wanted[0].detach().numpy(), abs=0.05)
    assert b"network.py" not in (tmp_path / "model.onnx").read_bytes()


def test_the_shipped_float_weights_outline_as_the_shipped_file_does(corpus):
    cases = cases_in(Split.VALIDATION, read_sources(corpus, ["cheng"]))[::40]
    images = np.array([normalize_slice(read_one(c.image).voxels[0], size_px=192)[0] for c in cases])
    bundle = Bundle.open(SHIPPED / TUMOUR)
    eight_bits, floats = Network(bundle.weights), TumourNet.load(bundle.folder / FLOATS_FILE)
    served = np.array([eight_bits(image, "outline", sequence=T1C)[0] for image in images]) > 0
    trained = (Served(floats)(torch.from_numpy(images)[:, None], torch.tensor(T1C))[0] > 0).numpy()
    assert (served & trained).sum() > 0.93 * (served | trained).sum()


@pytest.mark.parametrize("tilt", [-8, 0, 6])
def test_mirroring_a_tilted_head_removes_or_doubles_its_lesion(tilt):
    rows, cols = np.indices((224, 224)) - 111.5
    head = 0.4 * (np.hypot(rows / 100, cols / 70) < 1) - 0.3 * (np.hypot(rows / 40, cols / 8) < 1)
    lesion = np.hypot(rows - 10, cols - 40) < 10
    turn = cv2.getRotationMatrix2D((111.5, 111.5), tilt, 1)
    layers = cv2.warpAffine(np.dstack([head + 0.4 * lesion, lesion]).astype("f4"), turn, (224, 224))
    clear, double = (
        anatomy.mirrored(layers, layers[..., 1] > 0.5, keep_lesion=keep) for keep in (False, True)
    )
    assert (clear[..., 0].max() < 0.45, clear[..., 1].max()) == (True, 0)
    assert double[..., 1].sum() == pytest.approx(2 * lesion.sum(), rel=0.05)
    assert anatomy.mirrored(layers, np.hypot(rows, cols) < 10, keep_lesion=False) is None


def test_weights_stored_in_8_bits_give_nearly_the_float_result_with_no_rounded_activation(tmp_path):
    torch.manual_seed(0)
    layer, image = torch.nn.Linear(64, 256), torch.rand(1, 1, 64, 64)
    store_rounded_weights(to_onnx(layer, {"image": image.shape}, ["out"]), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 0.4 * 4 * layer.weight.numel()
    network = Network(tmp_path / "m.onnx")
    (first,), (nudged,) = (network(image[0, 0].numpy() + step, "out") for step in (0, 1e-5))
    assert first == pytest.approx(layer(image)[0].detach().numpy(), abs=0.01)
    assert nudged == pytest.approx(first, abs=1e-4)


def test_a_large_convolution_is_stored_at_half_its_size_and_gives_nearly_the_same_result(tmp_path):
    torch.manual_seed(0)
    layer, image = torch.nn.Conv2d(1, 64, 16, stride=16), torch.rand(1, 1, 64, 64)
    store_rounded_weights(to_onnx(layer, {"image": image.shape}, ["out"]), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 0.6 * 4 * layer.weight.numel()
    (result,) = Network(tmp_path / "m.onnx")(image[0, 0].numpy(), "out")
    assert result == pytest.approx(layer(image)[0].detach().numpy(), abs=0.002)


def test_a_transplanted_lesion_lies_in_the_brain_where_its_outline_says():
    distance = np.hypot(*(np.indices((128, 128)) - 64))
    head = np.select([distance < 48, distance < 53, distance < 58], [0.4, 0.05, 0.8]).astype("f4")
    lesion = distance < 12
    brain = anatomy.brain_area(head, np.zeros_like(lesion))
    assert (brain ^ (distance < 48)).mean() < 0.02
    for seed in range(10):
        donor, rng = np.where(lesion, np.float32(0.9), head), np.random.default_rng(seed)
        image, outline = anatomy.transplanted(head, brain, donor, lesion, rng)
        bright = (image > 0.55) & (distance < 48)
        assert (bright & outline).sum() > 0.8 * (bright | outline).sum()


@pytest.mark.parametrize(
    ("head", "classes"), [(heads.brain_head(0), 2), (heads.sequence_head(), 4)]
)
def test_a_gate_head_answers_in_torch_as_in_scikit_learn(head, classes):
    features = np.random.default_rng(0).normal(3, [0.1, 1, 10], (400, 3)).astype(np.float32)
    head.fit(features, features[:, 0].argsort().argsort() * classes // len(features))
    logits = heads.as_module(head)(torch.from_numpy(features)).detach()
    scores = logits.sigmoid() if classes == 2 else logits.softmax(1)
    expected = head.predict_proba(features)[:, -scores.shape[1] :]
    assert scores.numpy() == pytest.approx(expected, abs=1e-4)
