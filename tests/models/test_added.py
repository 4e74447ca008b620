import io
import json
import shutil
import subprocess
import sys
import zipfile
from functools import cache

import nibabel
import numpy as np
import pandas as pd
import pytest
import yaml

torch = pytest.importorskip("torch", reason="the train extra is not installed")

import onnx  # noqa: E402
from monai.networks.nets import UNet  # noqa: E402

from candidscan.bench.cards.evidence.downloads import NO_KEY, evidence_archive, public_files  # noqa: E402
from candidscan.bench.cards.evidence.stored import Evidence  # noqa: E402
from candidscan.bench.running.adding import held_out  # noqa: E402
from candidscan.data.phantom import STEPS_MM, phantom  # noqa: E402
from candidscan.data.readers.reading import read_one  # noqa: E402
from candidscan.data.sample import sample_pixels  # noqa: E402
from candidscan.data.tables.manifest import read_manifest  # noqa: E402
from candidscan.data.vocabulary import Sequence  # noqa: E402
from candidscan.inference.supplied import Supplied  # noqa: E402
from candidscan.inference.wording import headline  # noqa: E402
from candidscan.settings import Settings  # noqa: E402
from candidscan.training.export import to_onnx  # noqa: E402
from tests.command_line import json_lines, run  # noqa: E402
from tests.models import networks  # noqa: E402
from tests.tables import read_csv, save, square, write_csv  # noqa: E402

LESION = square(64, 128, 32, (256, 256))
DESCRIBED = {"name": "spots", "sequences": "dwi", "test_tier": "external", "test_data": "made up"}
SEGMENTER = {"kind": "segmenter", "labels": ["none", "tumour"], "activation": "softmax"}
DETECTOR = {"kind": "detector", "labels": ["tumour"]}
NETWORKS = {
    "segmenter": (networks.segmenter, 1),
    "classifier": (networks.classifier, 3),
    "unet": (lambda: UNet(2, 1, 2, (4, 8), (2,)), 1),
    **{
        layout: (lambda layout=layout: networks.Detector(layout), 3)
        for layout in ("yolov8", "yolov5", "corners")
    },
}


@cache
def exported(name):
    build, channels = NETWORKS[name]
    torch.manual_seed(0)
    return to_onnx(build(), {"input": (1, channels, *2 * [networks.SIDE_PX])}, ["output"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Two made-up patients: one with a white square in the brain, one with a white speck."""
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    head = sample_pixels() * (170 / sample_pixels().max())
    head[200, 128] = 255
    rows = [
        {"image": save(tmp_path / "spot.png", np.where(LESION, 255, head)), "label": "tumour"}
        | {"mask": save(tmp_path / "mask.png", LESION)},
        {"image": save(tmp_path / "clear.png", head), "label": "none"},
    ]
    named = [{"case_id": f"Jane Roe {n}", "sequence": "DWI"} | row for n, row in enumerate(rows)]
    write_csv(tmp_path / "manifest.csv", named)
    return tmp_path


def add(folder, network, description, manifest="manifest.csv"):
    weights = network if isinstance(network, bytes) else exported(network).SerializeToString()
    (folder / "net.onnx").write_bytes(weights)
    (folder / "net.yaml").write_text(yaml.safe_dump(DESCRIBED | description))
    files = folder / "net.onnx", folder / "net.yaml", "--manifest", folder / manifest
    return run("models", "add", *files)


def answer(pipeline, picture, sequence=Sequence.DWI):
    return pipeline.analyze(read_one(picture), Supplied(sequence=sequence))


def serving():
    return {row["sequence"]: row["name"] for row in json_lines(run("models", "list", "--json"))}


def test_a_running_app_takes_up_a_dwi_model_and_lets_it_go(folder):
    pipeline = Settings().pipeline()
    assert (
        headline(answer(pipeline, folder / "spot.png").analysis) == "No model covers this sequence"
    )

    assert add(folder, "segmenter", SEGMENTER).exit_code == 0
    result = answer(pipeline, folder / "spot.png")
    assert (result.analysis.label, result.analysis.verdict) == ("tumour", "caution")
    assert np.count_nonzero(result.mask[0] ^ LESION) <= 8
    assert [model.name for model in result.analysis.models] == ["gate", "spots"]
    assert answer(pipeline, folder / "spot.png", Sequence.FLAIR).cards[-1].name == "tumour"

    assert run("models", "remove", "spots").exit_code == 0
    assert answer(pipeline, folder / "spot.png").analysis.finding is None


@pytest.mark.parametrize("layout", ["yolov8", "yolov5", "corners"])
def test_a_detectors_box_lands_on_the_source_and_gets_no_size(folder, layout):
    assert add(folder, layout, DETECTOR | {"layout": layout}).exit_code == 0
    pipeline = Settings().pipeline()
    (lesion,) = answer(pipeline, folder / "spot.png").analysis.lesions
    box = lesion.box
    assert (box.first_row, box.last_row, box.first_col, box.last_col) == (64, 95, 128, 159)
    assert lesion.longest_mm is None
    assert answer(pipeline, folder / "clear.png").analysis.label == "none"


def test_a_classifier_gives_a_finding_without_an_outline(folder):
    assert add(folder, "classifier", {"kind": "Classifier", "labels": "Tumor"}).exit_code == 0
    pipeline = Settings().pipeline()
    found = answer(pipeline, folder / "spot.png").analysis
    assert (found.label, found.lesions, found.outline) == ("tumour", (), None)
    assert answer(pipeline, folder / "clear.png").analysis.label == "none"


def test_a_monai_network_replaces_the_shipped_one_on_its_sequence_only(folder):
    manifest = folder / "manifest.csv"
    manifest.write_text(manifest.read_text().replace("DWI", "flair"))
    assert add(folder, "unet", SEGMENTER | {"sequences": ["FLAIR"]}).exit_code == 0
    assert serving()["FLAIR"] == "tumour"
    assert "spots-card.json" not in public_files(Evidence(Settings().pipeline().bundles))
    assert run("models", "promote", "spots").exit_code == 0
    assert serving() == {
        "T1c": "tumour",
        "T1": "tumour",
        "T2": "tumour",
        "FLAIR": "spots",
        "DWI": None,
    }


def test_the_card_is_measured_and_its_public_files_name_nobody(folder):
    rows = [
        {"case_id": f"Jane Roe {n}", "image": "spot.png", "mask": "mask.png", "note": "Jane Roe"}
        for n in range(10)
    ]
    rows[0]["image"] = "clear.png"
    write_csv(folder / "ten.csv", rows)
    add(folder, "segmenter", SEGMENTER, "ten.csv")
    evidence = Evidence(Settings().pipeline().bundles)
    files = {name: read() for name, read in public_files(evidence).items() if "spots" in name}
    metrics = {each["key"]: each for each in json.loads(files["spots-card.json"])["metrics"]}
    assert (metrics["dwi_sensitivity"]["value"], metrics["dwi_dice"]["tier"]) == (0.9, "external")
    assert metrics["dwi_dice"]["value"] == pytest.approx(0.9, abs=0.01)
    assert len(files) == 3
    assert not any(b"Roe" in content for content in files.values())
    zipfile.ZipFile(io.BytesIO(evidence_archive(evidence))).extractall(folder / "public")
    assert NO_KEY not in (folder / "public/columns.csv").read_text()
    printed = subprocess.check_output([sys.executable, folder / "public/recompute.py"], text=True)
    assert "made up\n  recomputed 90.0%" in printed


def test_whole_studies_head_the_card_and_a_slab_is_not_one(folder):
    clear = phantom().images[Sequence.FLAIR].clip(0, 500)
    clear[:, 100, 100] = 1000  # or each slice's brightest tissue would be white
    spot = clear.copy()
    spot[10:12, 90:110, 90:110] = 1000
    for name, values in {"clear": clear, "spot": spot, "slab": spot[9:13]}.items():
        image = nibabel.Nifti1Image(values.T, np.diag([-1, -1, STEPS_MM[0], 1]))
        nibabel.save(image, folder / f"{name}.nii")
    series = [
        ("found", "spot", "DWI", "glioma"),
        ("missed", "clear", "DWI", "none"),
        ("missed", "spot", "FLAIR", "glioma"),
        ("marked", "spot", "DWI", "none"),
        ("part", "slab", "DWI", "glioma"),
    ]
    rows = [
        {"case_id": n, "patient_id": who, "image": f"{file}.nii", "sequence": name, "label": label}
        for n, (who, file, name, label) in enumerate(series)
    ]
    assert add(folder, "segmenter", SEGMENTER, write_csv(folder / "m.csv", rows)).exit_code == 0
    bundle = Settings().bundle_of("spots")
    studies = pd.read_csv(bundle.cases).query("dataset == 'spots-studies'")
    assert list(studies.true_label) == ["tumour", "tumour", "none"]
    assert list(studies.label) == ["tumour", "none", "tumour"]
    heading = [(each.key, each.cases) for each in bundle.card.metrics if each.heads_card]
    assert heading == [("studies_found", 2), ("studies_marked", 1)]


def with_weights(value):
    model = onnx.ModelProto.FromString(exported("segmenter").SerializeToString())
    for tensor in model.graph.initializer:
        filled = np.full(tensor.dims, value, np.float32)
        tensor.CopyFrom(onnx.numpy_helper.from_array(filled, tensor.name))
    return model.SerializeToString()


def test_a_broken_model_is_refused_with_its_cause_and_the_old_one_serves_on(folder):
    add(folder, "segmenter", SEGMENTER)
    before = sorted((folder / "home").rglob("*"))
    for network, description, cause in [
        (exported("segmenter").SerializeToString()[:60], SEGMENTER, "does not load"),
        (with_weights(0), SEGMENTER, "same answer to every image"),
        (with_weights(np.nan), SEGMENTER, "not finite"),
        ("classifier", SEGMENTER, "its labels need"),
        ("segmenter", SEGMENTER | {"activation": "none"}, "set activation"),
        ("segmenter", SEGMENTER | {"size_px": 64}, "size_px: the network takes 128 × 128"),
        ("segmenter", SEGMENTER | {"sequences": "T2"}, "no row has the sequence T2"),
        ("segmenter", SEGMENTER | {"name": "../up"}, "name"),
        ("segmenter", SEGMENTER | {"treshold": 0.6}, "treshold"),
        ("yolov5", DETECTOR, "layout yolov8"),
    ]:
        result = add(folder, network, {"name": "next"} | description)
        assert (result.exit_code, cause in " ".join(result.stderr.split())) == (1, True), cause
    assert sorted((folder / "home").rglob("*")) == before
    assert serving()["DWI"] == "spots"


def test_a_bundle_that_is_damaged_later_gives_way_to_the_one_before(folder):
    add(folder, "segmenter", SEGMENTER)
    add(folder, "yolov8", DETECTOR | {"name": "boxes"})
    run("models", "promote", "boxes")
    assert serving()["DWI"] == "boxes"
    shutil.copy(folder / "spot.png", Settings().registry.entries()[-1] / "model.onnx")
    assert serving()["DWI"] == "spots"


@pytest.mark.parametrize(
    ("column", "splits", "kept"),
    [
        ("split", ["train", "test", "test", "validation", ""], "ce"),
        ("Split", ["TRAINING", "", "val", "val", "train_2"], "cd"),
        ("Subset", ["Train", "Test", "hold-out", "external", "dev"], "cd"),
        ("is_train", [1, 0, 0, 1, 0], "ce"),
        ("note", ["train"] * 5, "abcde"),
    ],
)
def test_no_row_of_a_training_patient_is_held_out(folder, column, splits, kept):
    rows = [
        {"case_id": name, "image": f"{name}.png", "patient_id": patient, column: split}
        for name, patient, split in zip("abcde", "Ppqrs", splits, strict=True)
    ]
    cases = held_out(read_manifest(write_csv(folder / "m.csv", rows)))
    assert "".join(case.case_id for case in cases) == kept


def test_a_card_is_not_measured_on_training_rows(folder):
    spot, clear = read_csv(folder / "manifest.csv")
    write_csv(folder / "manifest.csv", [spot | {"split": "train"}, clear | {"split": "Train"}])
    result = add(folder, "segmenter", SEGMENTER)
    assert (result.exit_code, "every row's split is train" in result.stderr) == (1, True)

    write_csv(folder / "manifest.csv", [spot | {"split": "test"}, clear | {"split": "train"}])
    assert "Left out 1 of 2 rows" in add(folder, "segmenter", SEGMENTER).stderr
    (table,) = (folder / "home").rglob("cases.csv*")
    assert pd.read_csv(table).true_label.tolist() == ["tumour"]


def test_a_card_is_not_measured_on_a_label_that_contradicts_its_mask(folder):
    spot, clear = read_csv(folder / "manifest.csv")
    write_csv(folder / "manifest.csv", [spot | {"label": "none"}, clear])
    assert "line 2: label is 'none'" in add(folder, "segmenter", SEGMENTER).stderr


def graph(signature, body):
    text = f'<ir_version: 10, opset_import: ["": 18]> net {signature} {{ {body} }}'
    return onnx.parser.parse_model(text).SerializeToString()


def test_class_numbers_of_a_fixed_batch_in_float16_become_the_core_and_the_whole(folder):
    network = graph(
        "(float16[2, 1, 256, 256] x) => (int64[2, 1, 256, 256] y)",
        "white = Constant <value_float = 0.99> ()  full = Cast <to = 1> (x)"
        "bright = Greater (full, white)  one = Cast <to = 7> (bright)  y = Add (one, one)",
    )
    labels = {0: "background", 1: "oedema", 2: "enhancing"}
    assert add(folder, network, {"kind": "segmenter", "labels": labels}).exit_code == 0
    result = answer(Settings().pipeline(), folder / "spot.png")
    assert result.analysis.outline == "whole abnormality"
    assert np.array_equal(result.core[0], LESION)


def test_a_lone_score_speaks_for_the_second_of_two_labels(folder):
    assert (
        add(folder, "classifier", {"kind": "classifier", "labels": ["tumour", "none"]}).exit_code
        == 0
    )
    assert answer(Settings().pipeline(), folder / "spot.png").analysis.label == "none"


def test_all_that_does_not_fit_the_network_is_named_at_once(folder):
    wrong = {"size_px": 64, "mean": [0, 0], "spacing_mm": [1, 1], "labels": ["none", "a", "b"]}
    wrong |= {"treshold": 0.6, "test_tier": "field"}
    words = " ".join(add(folder, "segmenter", SEGMENTER | wrong).stderr.split())
    assert all(f"{name}: " in words for name in wrong)


def test_a_file_that_cannot_be_served_is_not_described(folder):
    reaching = onnx.ModelProto.FromString(exported("segmenter").SerializeToString())
    weights = reaching.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weights, "../spot.png")
    weights.ClearField("raw_data")
    (path := folder / "inner/net.onnx").parent.mkdir()
    for content, cause in [
        (b"PK\x03\x04 a checkpoint", "it is not ONNX"),
        (b"", "does not load"),
        (reaching.SerializeToString(), "must lie beside it"),
        (graph("(float[1, 9] x) => (float[1, 9] y)", "y = Relu (x)"), "images or volumes"),
        (graph("(float[1, 1, 9999, 9999] x) => (float y)", "y = ReduceMax (x)"), "past the limit"),
    ]:
        path.write_bytes(content)
        result = run("models", "describe", path)
        assert (result.exit_code, cause in " ".join(result.stderr.split())) == (1, True), cause
