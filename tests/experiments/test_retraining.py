import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from candidscan.bench.choices import Architecture, Budget  # noqa: E402
from candidscan.experiments.retraining import trial  # noqa: E402
from candidscan.experiments.retraining.networks import build_network  # noqa: E402
from candidscan.experiments.retraining.plan import Recipe, Trial  # noqa: E402
from candidscan.experiments.retraining.slices import filled_boxes  # noqa: E402
from candidscan.experiments.store import stored_trials  # noqa: E402
from tests.command_line import run  # noqa: E402
from tests.tables import save, square, write_csv  # noqa: E402

SMALL = ("--steps=10", "--size-px=32", "--seeds=1")


@pytest.fixture(autouse=True)
def one_thread():
    """Tiny networks gain nothing from threads, and lose much when the other core is busy."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def source(folder, name, patients=6):
    rows = []
    for number in range(3 * patients):
        mask = square(4 + number % 9, 6 + number % 7, 12)
        files = {"image": 80 + 150 * mask, "mask": mask}
        rows.append(
            {"case_id": f"{name}{number}", "patient_id": f"{name}{number // 3}", "dataset": name}
            | {kind: save(folder / f"{kind}{number}.png", each) for kind, each in files.items()}
        )
    return write_csv(folder / f"{name}.csv", rows)


@pytest.mark.parametrize("architecture", Architecture)
def test_every_network_gives_an_outline_that_depends_on_its_input(architecture):
    network = build_network(architecture, 32)
    first, second = network(torch.rand(2, 1, 32, 32))
    assert first.shape == (1, 32, 32)
    assert not torch.allclose(first, second)


def test_weak_labels_are_one_box_for_each_lesion():
    outline = np.eye(6, dtype=bool)
    outline[3, 3] = False
    assert (filled_boxes(outline) == square(0, 0, 3, (6, 6)) | square(4, 4, 2, (6, 6))).all()


def test_only_the_mixed_split_tests_on_patients_seen_in_training(tmp_path):
    assert run("study", "leakage", source(tmp_path, "a"), "--out", tmp_path, *SMALL).exit_code == 0
    seen = stored_trials(tmp_path).groupby("split").patient_seen.any()
    assert seen.to_dict() == {"patients apart": False, "slices mixed": True}
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 6


def test_every_transfer_model_is_tested_on_the_same_unseen_slices(tmp_path):
    first, second, other = (source(tmp_path, name) for name in "abc")
    options = ("--test-only", other, "--network=transformer", "--out", tmp_path, *SMALL)
    assert run("study", "transfer", first, second, *options).exit_code == 0
    cases = stored_trials(tmp_path)
    assert cases.trained_on.unique().tolist() == ["a", "b", "pooled"]
    assert cases.groupby("case_id").size().tolist() == [3] * (6 + 6 + 18)
    assert not cases.patient_seen.any()


def test_an_ablation_compares_each_recipe_with_the_full_one_on_the_same_slices(tmp_path):
    manifest = source(tmp_path, "a", patients=30)
    assert run("study", "ablation", manifest, "--out", tmp_path, *SMALL).exit_code == 0
    own = pd.read_csv(tmp_path / "summary.csv").query("tested_on == 'held-out, by case'")
    assert (own.recipe.tolist(), set(own.slices)) == (list(Recipe), {30})
    assert own.gap_to_full.tolist() == pytest.approx(
        (own.dice - own.dice.iloc[0]).tolist(), abs=1e-5
    )


def test_no_study_trains_on_an_external_set(tmp_path):
    result = run("study", "leakage", source(tmp_path, "web"), "--out", tmp_path, *SMALL)
    assert (result.exit_code, "nothing may train on" in result.stderr) == (1, True)


def test_a_stopped_trial_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    plan = Trial((source(tmp_path, "a"),), (), (), Architecture.CNN, Budget(24, 2, 32), seed=0)
    job = plan, tmp_path / "checkpoint.pt"
    fingerprint = lambda network, _: {"sum": sum(p.sum().item() for p in network.parameters())}  # noqa: E731
    monkeypatch.setattr(trial, "_score", fingerprint)
    unbroken, draw, steps = trial.run_trial(job), trial._batch, []

    def stopping(*arguments):
        steps.append(len(steps))
        if len(steps) == 13:
            raise KeyboardInterrupt
        return draw(*arguments)

    monkeypatch.setattr(trial, "CHECKPOINT_EVERY", 10)
    monkeypatch.setattr(trial, "_batch", stopping)
    with pytest.raises(KeyboardInterrupt):
        trial.run_trial(job)
    assert trial.run_trial(job)["cases"] == unbroken["cases"]
    assert len(steps) == 13 + 14
