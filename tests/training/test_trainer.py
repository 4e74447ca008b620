"""The tumour network's trainer, on drawn heads."""

import cv2
import nibabel
import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from candidscan.bench.datasets.partition import Split  # noqa: E402
from candidscan.data.errors import UnreadableError  # noqa: E402
from candidscan.data.tables.manifest import write_manifest  # noqa: E402
from candidscan.data.vocabulary import Sequence  # noqa: E402
from candidscan.training.ageing import aged  # noqa: E402
from candidscan.training.tumour import fit as fitting  # noqa: E402
from candidscan.training.tumour.batches import Batch, TumourSlices  # noqa: E402
from candidscan.training.tumour.configuration import (  # noqa: E402
    SHIPPED_CONFIGURATION,
    Configuration,
    corpus_sha256,
)
from candidscan.training.tumour.examples import read_examples, self_outlined  # noqa: E402
from candidscan.training.tumour.fit import RunFolder, fit  # noqa: E402
from candidscan.training.tumour.losses import slice_losses  # noqa: E402
from candidscan.training.tumour.network import Logits, TumourNet  # noqa: E402
from candidscan.training.tumour.validation import figures  # noqa: E402

ROWS, COLS = np.indices((128, 128))
BRAIN = np.hypot((ROWS - 64) / 58, (COLS - 64) / 48) < 1
CONFIGURATION = """
start = { encoder = "timm/resnet18.a1_in1k" }
[schedule]
steps = 60
batch = 4
input_px = 64
rate = 3e-3
encoder_rate = 1e-3
validate_every = 6
[[sources]]
manifest = "manifest.csv"
credit = "Drawn"
shares = { glioma = 3, none = 1 }
"""


def drawn_rows(folder):
    rng, rows = np.random.default_rng(0), []
    for number in range(12):
        row, col = rng.integers(40, 88, 2)
        lesion = (np.hypot(ROWS - row, COLS - col) < 15) & (number % 3 > 0)
        image, mask = folder / f"{number}.png", folder / f"{number}-mask.png"
        cv2.imwrite(image, (80 * BRAIN + 150 * lesion).astype("u1"))
        cv2.imwrite(mask, 255 * lesion.astype("u1"))
        rows.append(
            {"case_id": number, "image": image, "sequence": "FLAIR"}
            | {"label": "glioma" if lesion.any() else "none", "mask": mask if lesion.any() else ""}
            | {"split": "train" if number < 9 else "validation"}
        )
    return rows


@pytest.fixture
def configured(tmp_path):
    def write(rows=None, text=CONFIGURATION):
        write_manifest(tmp_path / "manifest.csv", rows or drawn_rows(tmp_path))
        (tmp_path / "run.toml").write_text(text)
        return Configuration.read(tmp_path / "run.toml")

    return write


def fitting_of(configuration, folder):
    torch.manual_seed(0)
    training, validation = (
        list(read_examples(*configuration.cases(folder, split)[0]))
        for split in (Split.TRAIN, Split.VALIDATION)
    )
    run = RunFolder(folder / "run")
    run.claim({})
    return fit(TumourNet(), TumourSlices(training), validation, configuration.schedule, run), run


def test_the_loss_falls_the_dice_rises_and_the_best_weights_are_kept(configured, tmp_path):
    steps, run = fitting_of(configured(), tmp_path)
    kept = {step: run.best.read_bytes()[-4096:] for step in steps if step % 6 == 0}
    curves = pd.read_csv(run.curves, index_col="step")
    dice = curves.filter(regex="^dice").iloc[:, 0]
    assert curves.loss.iloc[-2:].mean() < 0.6 * curves.loss.iloc[0]
    assert dice.iloc[0] < 0.4 < 0.6 < dice.iloc[-1]
    assert kept[60] == kept[curves.merit[::-1].idxmax()] != kept[6]
    assert b"<svg" in run.curves.with_suffix(".svg").read_bytes()


def test_a_stopped_run_goes_on_to_the_same_weights(configured, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_EVERY", 2)
    configuration = configured().overridden(steps=4, seed=None, start=None)
    steps, run = fitting_of(configuration, tmp_path)
    assert list(steps) == [1, 2, 3, 4]
    unbroken = run.best.read_bytes()
    run.latest.unlink()
    stopped, _ = fitting_of(configuration, tmp_path)
    assert [next(stopped) for _ in range(3)] == [1, 2, 3]
    run.best.unlink()
    assert list(fitting_of(configuration, tmp_path)[0]) == [3, 4]
    assert run.best.read_bytes() == unbroken


def test_a_checkpoint_of_another_configuration_or_corpus_is_refused(tmp_path):
    run, record = RunFolder(tmp_path), {"configuration": {"seed": 0}, "corpus": "a"}
    run.claim(record | {"corpus": "of a run that never began"})
    run.claim(record)
    run.latest.touch()
    run.claim(record)
    for name in record:
        with pytest.raises(UnreadableError, match=f"another {name};"):
            run.claim(record | {name: "b"})


def test_the_corpus_hash_follows_pixels_and_labels(configured, tmp_path):
    def hashed(rows):
        return corpus_sha256(configured(rows).cases(tmp_path, Split.TRAIN)[0][1])

    rows = drawn_rows(tmp_path)
    first = hashed(rows)
    assert hashed(rows) == first != hashed([rows[0] | {"label": "glioma"}, *rows[1:]])
    cv2.imwrite(rows[1]["mask"], BRAIN.astype("u1"))
    assert hashed(rows) != first


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"label": "meningioma"}, "line 2 has the label 'meningioma', which is given no share"),
        ({"dataset": "web"}, "external test set"),
        ({"patient_id": "11"}, "in another split"),
    ],
)
def test_no_row_is_dropped_or_leaked_in_silence(configured, tmp_path, changed, cause):
    first, *others = drawn_rows(tmp_path)
    rows = [first | changed, *(dict.fromkeys(changed, "") | row for row in others)]
    with pytest.raises(UnreadableError, match=cause):
        configured(rows).cases(tmp_path, Split.TRAIN)


def test_every_wrong_field_of_a_configuration_is_named(configured):
    text = CONFIGURATION.replace("steps = 60", "steps = 0").replace("credit", "credits")
    with pytest.raises(UnreadableError, match=r"schedule\.steps.*sources\.0\.credit.*credits"):
        configured(text=text)


def test_the_shipped_configuration_takes_no_test_patient(corpus):
    configuration = Configuration.read(SHIPPED_CONFIGURATION)
    training, tests = (
        {case.patient_id for _, own in configuration.cases(corpus, split) for case in own}
        for split in (Split.TRAIN, Split.TEST)
    )
    assert {"tabriz-7128", "msd-3"} <= training
    assert {"ms-patient03", "baltimore-1", "cyprus-10"} <= tests - training
    assert not training & tests


def gradients(outlines, known):
    logits = Logits(torch.full((1, 2, 32, 32), -4.0), torch.zeros(1, 2, 8, 8), torch.zeros(1, 4))
    logits.outline[..., :4, :4], logits.presence[..., 0, 0] = -1, 1
    for each in logits:
        each.requires_grad_()
    present, untyped = torch.tensor([True]), torch.tensor([-1])
    batch = Batch(None, None, outlines, known, torch.ones(1, 2), present, untyped, None)
    slice_losses(logits, batch).backward()
    return logits.outline.grad[0, 0], logits.presence.grad[0, 0]


def test_a_label_without_an_outline_pulls_up_only_the_strongest_spot():
    outline, presence = gradients(*torch.zeros(2, 1, 2, 32, 32))
    assert (outline[:4, :4] < 0).all()
    assert (outline.count_nonzero(), presence.count_nonzero(), presence[0, 0] < 0) == (16, 1, True)


def test_a_tumour_elsewhere_on_the_slice_does_not_excuse_a_false_mark():
    outlines = torch.zeros(1, 2, 32, 32)
    outlines[..., 20:28, 20:28] = 1
    _, presence = gradients(outlines, torch.ones_like(outlines))
    assert presence[0, 0] > 0
    assert (presence[5:7, 5:7] < 0).all()


def test_only_a_confident_outline_of_the_networks_own_is_learned_from(configured, tmp_path):
    row = drawn_rows(tmp_path)[1] | {"mask": ""}
    (example,) = read_examples(*configured([row]).cases(tmp_path, Split.TRAIN)[0])
    scores = np.zeros((2, 224, 224), "f4")
    scores[:, 20:40, 20:40], scores[:, 100:120, 100:120] = 0.9, 0.6
    outline, _, unknown, _ = np.moveaxis(self_outlined(example, scores).areas // 255, -1, 0)
    assert (outline.sum(), outline[30, 30], unknown[110, 110], unknown[200, 200]) == (400, 1, 1, 0)
    areas = self_outlined(example, 0.7 * scores).areas
    assert (example.label_only, areas[..., :2].max(), areas[..., 2:].min()) == (True, 0, 255)


def test_a_series_with_only_a_label_teaches_by_its_likeliest_slices(configured, tmp_path):
    voxels = np.dstack([80 * BRAIN + number * (ROWS == 64) for number in range(8)]).astype("f4")
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([1.5, 1.5, 5, 1])), tmp_path / "a.nii")
    row = {"case_id": "a", "image": tmp_path / "a.nii", "label": "glioma"}
    slices = TumourSlices(list(read_examples(*configured([row]).cases(tmp_path, Split.TRAIN)[0])))
    fitting._outline_label_only(slices, TumourNet().eval(), 64)
    assert (len(slices.examples), np.count_nonzero(slices.chances)) == (8, fitting.LIKELIEST_SLICES)


def test_a_study_scores_as_its_highest_slice():
    free = [("a", False, score) for score in [0.1] * 9 + [0.9]] + [("b", False, 0.2)] * 10
    slices = pd.DataFrame(
        [*free, ("c", True, 0.8), ("c", True, 0.1)], columns=["patient", "present", "score"]
    )
    blank = dict.fromkeys(["true_px", "marked_px", "overlap_px", "type_right"], np.nan)
    found = figures(slices.assign(source="s", sequence="T1", **blank))
    assert (found["free_studies_marked"], found["marked s"]) == (0.5, 0.5)


@pytest.mark.parametrize(("sequence", "sign"), [(Sequence.FLAIR, 1), (Sequence.T1, -1)])
def test_ageing_changes_both_hemispheres_and_spares_the_tumour(sequence, sign):
    head, spared = (0.4 * BRAIN).astype("f4"), np.hypot(ROWS - 50, COLS - 48) < 6
    changes = [
        aged(head, BRAIN, spared, sequence, np.random.default_rng(n)) - head for n in range(8)
    ]
    change = sign * np.mean(changes, axis=0)
    assert (change.min(), change[spared | ~BRAIN].max()) == (0, 0)
    assert change[:, :64].sum() == pytest.approx(change[:, 64:].sum(), rel=0.35)
    assert change.max() > 0.03


def test_a_network_between_two_others_has_weights_in_proportion(tmp_path):
    for name, bias in (("first", 1.0), ("second", 5.0)):
        network = TumourNet()
        torch.nn.init.constant_(network.encoder.bn1.bias, bias)
        network.save(tmp_path / name)
    between = TumourNet.between(tmp_path / "first", tmp_path / "second", 0.25)
    assert between.encoder.bn1.bias.unique().tolist() == [2.0]
