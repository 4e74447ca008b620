import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from candidscan.bench.choices import Consensus, Wanted
from candidscan.bench.datasets.checks.agreement import cohens_kappa
from candidscan.bench.datasets.checks.quality import measure_quality
from candidscan.bench.datasets.checks.readers import consensus_mask, staple
from candidscan.bench.datasets.checks.sample_size import needs
from tests.builders import plain_scan
from tests.command_line import run
from tests.tables import blobs, read_csv, save, square, texture, write_csv


@pytest.mark.parametrize("seed", range(3))
def test_staple_matches_simpleitk(seed):
    rng, truth = np.random.default_rng(seed), blobs(seed, (6, 20, 20))
    votes = np.array([truth ^ (rng.random(truth.shape) < rate) for rate in (0.02, 0.05, 0.2, 0.3)])
    images = [sitk.GetImageFromArray(vote.astype(np.uint8)) for vote in votes]
    assert staple(votes) == pytest.approx(sitk.GetArrayFromImage(sitk.STAPLE(images)), abs=1e-4)


@pytest.mark.parametrize(
    ("yes", "no", "options"),
    [("1", "0", ()), ("glioma", "No tumor", ()), ("malato", "sano", ("--negative=sano",))],
)
def test_other_words_for_no_tumour_do_not_count_as_lesions(yes, no, options, tmp_path):
    image = save(tmp_path / "a.png", square(4, 4, 8))
    rows = [{"case_id": n, "image": image, "label": yes if n < 3 else no} for n in range(12)]
    command = ("audit", "dataset", write_csv(tmp_path / "m.csv", rows), "--out", tmp_path / "o")
    if options:
        assert "--negative" in run(*command).stderr
    assert run(*command, *options).exit_code == 0
    sheet = json.loads((tmp_path / "o/datasheet.json").read_text())
    assert sheet["prevalence_by_case"]["value"] == 0.25


def test_each_consensus_keeps_what_its_name_says():
    votes = np.tril(np.ones((4, 5), bool))
    kept = {method: consensus_mask(votes, method).sum() for method in list(Consensus)[:3]}
    assert kept == {"majority": 2, "union": 4, "intersection": 1}
    assert not consensus_mask(votes & False, Consensus.STAPLE).any()
    assert (consensus_mask(votes[[1, 1]], Consensus.STAPLE) == votes[1]).all()


def test_kappa_matches_scikit_learn():
    rng = np.random.default_rng(0)
    first, weights = rng.choice(list("abc"), 60), rng.integers(0, 3, 60)
    second = np.where(rng.random(60) < 0.6, first, "a")
    own = cohens_kappa(pd.Series(first), pd.Series(second))(np.arange(60), weights[None] * 1.0)
    assert own[0] == pytest.approx(cohen_kappa_score(first, second, sample_weight=weights))


def test_the_sample_sizes_give_the_wanted_width_in_simulation():
    sensitivity, auc, dice = needs(Wanted(), with_lesion=20, without_lesion=40, outlined=20)
    rng, count = np.random.default_rng(0), sensitivity.with_lesion
    low, high = stats.binomtest(round(0.9 * count), count).proportion_ci(method="wilson")
    # Hanley and McNeil assume exponential scores.
    ill = rng.exponential(0.85 / 0.15, (600, auc.with_lesion))
    well = rng.exponential(1, (600, auc.without_lesion))
    areas = stats.mannwhitneyu(ill, well, axis=1).statistic / auc.with_lesion / auc.without_lesion
    means = rng.normal(0.7, 0.2, (2000, dice.with_lesion)).mean(axis=1)
    widths = [(high - low) / 2, 1.96 * areas.std(), 1.96 * means.std()]
    assert widths == pytest.approx([0.05] * 3, abs=0.004)
    assert auc.without_lesion == 2 * auc.with_lesion


def test_the_noise_measure_finds_the_noise_that_was_added():
    flat = np.pad(np.full((200, 200), 100.0), 2) + np.random.default_rng(0).normal(0, 5, (204, 204))
    assert measure_quality(plain_scan(flat.clip(0)[None]))["noise"] == pytest.approx(
        0.05, abs=0.005
    )


def test_a_datasheet_shows_what_was_planted_and_its_consensus_can_be_scored(tmp_path):
    usual, wide = (save(tmp_path / f"{side}.png", square(4, 4, side)) for side in (10, 20))
    cases = [
        {"case_id": n, "patient_id": n, "image": save(tmp_path / f"i{n}.png", texture(n, (32, 40)))}
        | {"sex": "M" if n else "F", "age": 20 + 2 * n, "label_source": "pathology"}
        | {"mask_by_a": usual, "mask_by_b": usual, "mask_by_c": wide if n == 7 else usual}
        | {
            "label_by_a": "glioma",
            "label_by_b": "glioma",
            "label_by_c": "cyst" if n == 3 else "glioma",
        }
        for n in range(20)
    ]
    save(tmp_path / "i5.png", np.random.default_rng(0).integers(40, 255, (32, 40)))
    (tmp_path / "target.csv").write_text(
        "Factor;Group;Share\nSex;F;50%\nsex;male;0,5\nage;20-39;0.5"
    )
    (tmp_path / "readers.csv").write_text(
        "Reader,Years of experience,Role\nA,12 years,<b>radiologist"
    )
    result = run(
        *(
            "audit",
            "dataset",
            write_csv(tmp_path / "m.csv", cases),
            "--out",
            out := tmp_path / "out",
        ),
        *("--target", tmp_path / "target.csv", "--readers", tmp_path / "readers.csv"),
        "--disputed-is-uncertain",
    )
    sheet = json.loads((out / "datasheet.json").read_text())
    make_up = {table["factor"]: table for table in sheet["make_up"]}
    assert result.exit_code == 0
    assert [(each["patients"], each["differs"]) for each in make_up["sex"]["groups"]] == [
        (1, True),
        (19, True),
    ]
    assert [(each["patients"], each["differs"]) for each in make_up["age"]["groups"]] == [
        (10, False)
    ]
    assert make_up["race"]["unstated"] == 20
    assert "noise" in sheet["unusual"]["5"]
    assert [each["case_id"] for each in sheet["least_agreed"]] == ["3", "7"]
    assert [each["dice"]["value"] for each in sheet["agreement"]] == [1, 0.97, 0.97]
    assert [each["years_of_experience"] for each in sheet["readers"]] == [12, None, None]
    assert "&lt;b&gt;radiologist" in (out / "datasheet.html").read_text("utf-8")

    predictions = write_csv(tmp_path / "p.csv", [{"case_id": n, "mask": wide} for n in range(20)])
    run("evaluate", out / "consensus.csv", predictions, "--out", tmp_path / "scored")
    scored = read_csv(tmp_path / "scored/cases.csv", "case_id")
    assert (scored["7"]["dice"], scored["3"]["dice"], scored["3"]["true_label"]) == (
        "1.0",
        "0.4",
        "glioma",
    )
