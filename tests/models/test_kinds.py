"""Networks that were trained for a few seconds, against their own library's answers."""

import json
import shutil
import warnings
from dataclasses import replace
from functools import cache

import nibabel
import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

torch = pytest.importorskip("torch", reason="the train extra is not installed")

import onnx  # noqa: E402
from monai import transforms  # noqa: E402
from monai.inferers import sliding_window_inference  # noqa: E402
from monai.losses import DiceCELoss  # noqa: E402
from monai.networks.nets import UNet  # noqa: E402
from torch import nn  # noqa: E402

from candidscan.bench.datasets.partition import Split  # noqa: E402
from candidscan.bench.datasets.splits import cases_in, read_sources  # noqa: E402
from candidscan.bench.running.adding import add_model  # noqa: E402
from candidscan.bench.running.describing import describe  # noqa: E402
from candidscan.bench.running.predict import predict  # noqa: E402
from candidscan.data.errors import UnreadableError  # noqa: E402
from candidscan.data.geometry import Spacing  # noqa: E402
from candidscan.data.phantom import STEPS_MM, phantom, some_mass  # noqa: E402
from candidscan.data.readers.reading import read_one  # noqa: E402
from candidscan.data.tables.manifest import read_manifest  # noqa: E402
from candidscan.data.vocabulary import TUMOUR_TYPES, Export, Sequence  # noqa: E402
from candidscan.inference.exports.kinds import export  # noqa: E402
from candidscan.inference.fusion.by_model import answer_by  # noqa: E402
from candidscan.inference.networks.added import AddedModel  # noqa: E402
from candidscan.inference.presentation import Presentation  # noqa: E402
from candidscan.inference.supplied import Supplied  # noqa: E402
from candidscan.models.bundle import SHIPPED, Bundle, BundleError  # noqa: E402
from candidscan.models.description import Description  # noqa: E402
from candidscan.models.registry import Registry  # noqa: E402
from candidscan.service.vocabulary import Consent, ReportKind  # noqa: E402
from candidscan.settings import Settings  # noqa: E402
from tests.builders import open_site, redo, sample_scan  # noqa: E402
from tests.command_line import json_lines, run  # noqa: E402
from tests.received import new_study, received_studies, run_due_jobs, series_of, take  # noqa: E402
from tests.scripted import Clinic  # noqa: E402
from tests.tables import write_csv  # noqa: E402

TESTED = {"test_tier": "development", "test_data": "kept from training"}
T1C, FLAIR = Supplied(sequence=Sequence.T1C), Supplied(sequence=Sequence.FLAIR)
SIZE, PATCH, SPACING_MM = (40, 48), (32, 32, 16), (4.0, 4.0, 5.0)


def fit(network, batches, loss):
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for images, truth in batches:
        optimizer.zero_grad()
        loss(network(images), truth).backward()
        optimizer.step()
    return network.eval().requires_grad_(False)


def save(network, example, path, **options):
    """By torch's earlier exporter, which wrote most published files."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (example,), path, dynamo=False, input_names=["x"], **options)
    return path


def added(weights, cases, **fields):
    """The model that its drafted description and these choices give."""
    described = Description(**yaml.safe_load(describe(weights)) | TESTED | fields)
    registry = Registry(weights.parent / "models", SHIPPED)
    add_model(weights, described, cases, registry=registry, bundles=SHIPPED)
    return AddedModel(Bundle.open(registry.entries()[-1]))


class LikeKeras(nn.Sequential):
    def forward(self, image):
        return super().forward(image.permute(0, 3, 1, 2) / 255 - 0.2)


def pictures(cases):
    resized = (Image.open(x.image).convert("RGB").resize(SIZE[::-1], Image.BILINEAR) for x in cases)
    return torch.tensor(np.stack(list(resized)), dtype=torch.float32)


@pytest.fixture(scope="module")
def typing(corpus, tmp_path_factory):
    """A three-class network, its file with the weights beside it, and validation cases."""
    cases, folder = read_sources(corpus, ["cheng"]), tmp_path_factory.mktemp("typing")
    train, held_out = cases_in(Split.TRAIN, cases)[::6], cases_in(Split.VALIDATION, cases)
    images, truth = pictures(train), torch.tensor([TUMOUR_TYPES.index(x.label) for x in train])
    torch.manual_seed(0)
    network = LikeKeras(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(960, 3))
    draws = torch.randint(len(train), (60, 32))
    fit(network, ((images[each], truth[each]) for each in draws), nn.CrossEntropyLoss())
    path = save(
        network.append(nn.Softmax(1)), images[:1], folder / "net.onnx", dynamic_axes={"x": [0]}
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="net.onnx.data")
    return network, path, list({case.patient_id: case for case in held_out}.values())[:14]


LIKE_KERAS = {"sequences": "T1c", "framing": "stretch", "interpolation": "pillow", "max_value": 255}


def test_a_three_class_classifier_answers_as_torch_does_and_claims_no_specificity(typing, pipeline):
    network, path, cases = typing
    labels = {f"{name}_tumor": name for name in TUMOUR_TYPES}
    with pytest.raises(UnreadableError, match="no row's label is one of the model's classes"):
        added(path, cases, labels=["grade II", "grade III", "grade IV"], **LIKE_KERAS)
    model = added(path, cases, labels=labels, activation="softmax", **LIKE_KERAS)
    expected = network(pictures(cases)).numpy()
    answers = list(predict(pipeline, cases, lambda _: T1C, model))
    found = np.array([[each.scores[name] for name in TUMOUR_TYPES] for each in answers])
    assert np.median(np.abs(found - expected).max(axis=1)) < 0.01
    assert len({each.label for each in answers}) > 1
    metrics = {each.key: each.value for each in model.card.metrics}
    right = [answer.label == case.label for answer, case in zip(answers, cases, strict=True)]
    assert metrics.pop("t1c_type_accuracy") == pytest.approx(np.mean(right), abs=1e-3)
    assert list(metrics) == ["test_wrong_caution"]

    healthy = pipeline.analyze(sample_scan(), T1C, by=model)
    (file,) = export(Export.JSON, healthy, (), "")
    assert json.loads(file.content)["can_say_none"] is False
    for text in (Presentation.of_series(healthy.analysis).headline, model.card.limits[0]):
        assert "cannot say “no tumour”" in text


def test_kept_names_reach_a_card_of_two_tiers_the_result_and_a_report(
    typing, pipeline, tmp_path, monkeypatch
):
    _, path, cases = typing
    names = {"glioma": "Astrocytoma", "meningioma": "Dural mass", "pituitary": "Sellar"}
    rows = [{"case_id": x.case_id, "image": x.image, "label": x.label} for x in cases]
    tiers = {"development": rows[:10], "external": rows[10:]}
    fields = {"labels": names, "test_data": dict.fromkeys(tiers, "some"), **LIKE_KERAS}
    (tmp_path / "net.yaml").write_text(
        run("models", "describe", path).stdout + yaml.dump(fields, sort_keys=False)
    )
    manifests = [f"--manifest={x}={write_csv(tmp_path / f'{x}.csv', tiers[x])}" for x in tiers]
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    assert "for each tier" in run("models", "add", path, tmp_path / "net.yaml", manifests[0]).stderr
    assert run("models", "add", path, tmp_path / "net.yaml", *manifests).exit_code == 0
    assert run("models", "promote", "net").exit_code == 0
    serving = Settings().pipeline()
    bundle = serving.bundles[-1]
    table, (own, other) = pd.read_csv(bundle.cases), bundle.card.metrics
    assert [(x.tier, x.cases) for x in (own, other)] == [("development", 10), ("external", 4)]
    assert list(table.true_label) == [names[case.label] for case in cases]
    assert own.value == pytest.approx((table.label == table.true_label)[:10].mean())

    clinic = Clinic(pipeline, tmp_path / "site")
    monkeypatch.setattr(clinic.model, "analyze", serving.analyze)
    stored = clinic.upload(scan=read_one(cases[0].image), supplied=T1C, consent=Consent.REVIEW)
    result = clinic.result(stored)
    assert (result.label, result.answer.label) == ("tumour", table.label[0])
    assert f"most like {table.label[0]};" in result.headline
    clinic.confirm(clinic.report(stored, ReportKind.NORMAL_MARKED), shows="none")
    assert clinic.report_on(stored).status == "confirmed"


@cache
def head(seed):
    """A synthetic study, whose label map has 4 for the enhancing part and 2 around it."""
    drawn = phantom(some_mass(np.random.default_rng(seed))._replace(scale=1.1), seed=seed)
    labels = drawn.abnormality * np.where(drawn.images[Sequence.T1C] > 600, 4, 2).astype("u1")
    return {**drawn.images, "mask": labels}


def write_study(folder, seed):
    folder.mkdir(exist_ok=True)
    for name, values in head(seed).items():
        image = nibabel.Nifti1Image(values.T, np.diag([-1, -1, STEPS_MM[0], 1]))
        nibabel.save(image, folder / f"{name}.nii")
    return folder


def prepared(folder):
    """By MONAI: the input, the core and the whole abnormality, and the way back to the file."""
    steps = [transforms.LoadImage(ensure_channel_first=True), transforms.Orientation("RAS")]
    to_grid = transforms.Compose([*steps, transforms.Spacing(SPACING_MM)])
    image, labels = to_grid([[folder / "FLAIR.nii", folder / "T1c.nii"], folder / "mask.nii"])
    scaled = transforms.NormalizeIntensity(nonzero=True, channel_wise=True)(image.numpy().copy())
    regions = torch.tensor(np.concatenate([labels.numpy() > 2.5, labels.numpy() > 1]))
    return scaled.as_tensor(), regions.float(), lambda x: to_grid.inverse(image * 0 + x)


@pytest.fixture(scope="module")
def outlining(tmp_path_factory):
    """A MONAI network of FLAIR and contrast T1 as a model, a new study, and MONAI's outlines."""
    folder = tmp_path_factory.mktemp("outlining")
    image, regions, _ = prepared(write_study(folder / "train", 1))
    torch.manual_seed(0)
    network, whole = UNet(3, 2, 2, (8, 8), (2,), norm="batch"), np.s_[None, :, :48, :56, 4:20]
    fit(network, [(image[whole], regions[whole])] * 50, DiceCELoss(sigmoid=True))
    study = write_study(folder / "study", 2)
    image, _, back = prepared(study)
    logits = sliding_window_inference(image[None], PATCH, 1, network, overlap=0.5, mode="gaussian")
    rows = [
        {"case_id": name, "patient_id": "a", "sequence": name, "image": study / f"{name}.nii"}
        | {"mask": study / "mask.nii"}
        for name in ("T1c", "FLAIR")
    ]
    cases = read_manifest(
        write_csv(folder / "m.csv", [*rows, rows[0] | {"case_id": "b", "patient_id": "b"}])
    )
    fields = {"labels": ["TC", "WT"], "activation": "sigmoid", "sequences": ["FLAIR", "T1c"]}
    fields |= {"framing": "monai", "axes": "RAS", "spacing_mm": SPACING_MM, "overlap": 0.5}
    fields |= {"normalize": "zscore_nonzero", "blend": "gaussian"}
    path = save(network, torch.zeros(1, 2, *PATCH), folder / "regions.onnx")
    with pytest.raises(BundleError, match="core_values: a mask holds 2, 4"):
        added(path, cases, **fields)
    core, whole = back(logits[0]).numpy().transpose(0, 3, 2, 1) > 0
    return added(path, cases, core_values=4, **fields), study, core, whole | core


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def test_a_3d_network_of_two_sequences_outlines_as_monai_does(outlining, pipeline):
    model, folder, core, whole = outlining
    t1c, flair = (read_one(folder / name) for name in ("T1c.nii", "FLAIR.nii"))
    series = [pipeline.analyze(*each, by=model) for each in ((flair, FLAIR), (t1c, T1C))]
    study = answer_by(pipeline, model, series)
    labels = study.labels_on(1)
    assert min(dice(labels == 1, core), dice(labels > 0, whole)) > 0.99
    assert dice(whole, head(2)["mask"] > 0) > 0.5
    volumes = study.answer.volumes_ml
    assert (volumes.core, volumes.whole) == pytest.approx(
        [x.sum() * 0.004 for x in (labels == 1, labels > 0)]
    )
    assert Presentation.of(study).lesions.columns[3:5] == ("Core", "Whole")
    table = pd.read_csv(model.bundle.cases).query("true_sequence == 'T1c'").set_index("note")
    assert (table.marked_px["core"], table.marked_px["whole"]) == (
        (labels == 1).sum(),
        (labels > 0).sum(),
    )
    assert table.true_px["core"] == (head(2)["mask"] == 4).sum()
    assert table.patient_id.nunique() == 1
    assert answer_by(pipeline, model, series[1:]) is None
    assert "It needs FLAIR + T1c of one study" in series[1].analysis.reasons[0]
    assert not model.fits(replace(t1c, spacing=Spacing(30, 30, 30)))

    # The same FLAIR, stored in another place: the network must be given it in register.
    shifted = flair.grid.source_to_ras_mm + np.pad([[9.0], [-6], [0]], ((0, 1), (3, 0)))
    moved = replace(flair, grid=replace(flair.grid, source_to_ras_mm=shifted))
    moved = replace(moved, voxels=np.roll(flair.voxels, 5, axis=2))
    again = answer_by(pipeline, model, [replace(series[0], scan=moved), series[1]])
    assert dice(again.labels_on(1) > 0, whole) > 0.9
    assert dice(again.series[0].mask, np.roll(whole, 5, axis=2)) > 0.85


def test_a_3d_classifier_scores_as_torch_does_after_monais_resize(outlining, pipeline, tmp_path):
    steps = [transforms.LoadImage(ensure_channel_first=True), transforms.Orientation("RAS")]
    steps += [transforms.ScaleIntensity(), transforms.Resize((20, 24, 12))]
    path = outlining[1] / "T1c.nii"
    image = transforms.Compose(steps)(path).as_tensor()[None]
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(1, 2, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(180, 2))
    mirrored = torch.cat([image, image.flip(2), image.flip(3), image.flip(4)])
    fit(network, [(mirrored, torch.tensor([1, 0, 0, 0]))] * 40, nn.CrossEntropyLoss())
    rows = [{"case_id": "a", "image": path, "label": "tumour"}]
    cases = read_manifest(write_csv(tmp_path / "m.csv", rows))
    fields = {"labels": ["no", "yes"], "activation": "softmax", "sequences": "T1c"}
    fields |= {"axes": "RAS", "normalize": "minmax", "interpolation": "area"}
    model = added(save(network, image, tmp_path / "net.onnx"), cases, **fields)
    found = pipeline.analyze(read_one(path), T1C, by=model).analysis
    expected = network(image).softmax(1)[0, 1].item()
    assert (found.label, found.score) == ("tumour", pytest.approx(expected, abs=1e-3))
    picture = pipeline.analyze(sample_scan(), T1C, by=model).analysis
    assert Presentation.of_series(picture).headline == "No finding from this model"


def test_a_serving_network_of_two_sequences_answers_once_its_study_is_whole(
    outlining, tmp_path, monkeypatch
):
    model, folder, core, _ = outlining
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path))
    with Settings().registry.adding("regions") as staged:
        shutil.copytree(model.bundle.folder, staged, dirs_exist_ok=True)
    assert run("models", "promote", "regions").exit_code == 0
    (printed,) = json_lines(
        run("analyze", "--study", "--json", folder / "T1c.nii", folder / "FLAIR.nii")
    )
    assert printed["volumes_ml"]["core"] == pytest.approx(core.sum() * 0.004, rel=0.02)
    run("predict", folder.parent / "m.csv", "--model=regions", "--out", tmp_path / "out")
    written = tmp_path / "out" / pd.read_csv(tmp_path / "out/predictions.csv").core_mask[0]
    assert dice(nibabel.load(written).get_fdata().T > 0, core) > 0.98

    site, tags = open_site(Settings().pipeline(), tmp_path), new_study()
    for name, description in (("T1c", "T1 post"), ("FLAIR", "FLAIR")):
        own = {"SeriesDescription": description, "step": STEPS_MM[0], "ContrastBolusAgent": "Gd"}
        take(site, series_of(tags, head(2)[name], **own))
        run_due_jobs(site)
    (study,) = received_studies(site)
    first, second = site.results.of_case(study.case_id)
    assert [each.sequence for each in site.results.series_of(second)] == ["T1c", "FLAIR"]
    assert [each.model.split()[0] for each in (first, second)] == ["tumour", "regions"]
    assert [each.model for each in site.results.series_of(first)] == [first.model]
    loaded = site.results.load(second)
    assert dice(loaded.labels_on(0) == 1, core) > 0.98

    flair = site.results.series_of(second)[1]
    third = site.results.update(redo(site, flair, sequence=Sequence.T2).case_id)
    assert {each.model for each in site.results.series_of(third)} == {first.model}
