import numpy as np
import pandas as pd
import pytest

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.damage import DAMAGES
from candidscan.bench.running.stress import choose_slices
from candidscan.data.errors import UnreadableError
from candidscan.data.sample import sample_pixels
from candidscan.experiments.shipped_models.shortcuts import painted_out
from tests.command_line import run
from tests.tables import save, square, texture, write_csv

LESION = square(50, 70, 30, (160, 160))


@pytest.mark.parametrize("damage", DAMAGES, ids=lambda damage: damage.name)
def test_each_strength_changes_more_and_the_outline_stays_on_the_lesion(damage):
    picture, changes = np.where(LESION, 255, texture(0) // 3).astype(np.uint8), []
    for strength in damage.strengths:
        rng = np.random.default_rng(0)
        damaged, outline = damage.apply(picture, LESION.astype(np.uint8), strength, rng)
        assert outline.sum() > 0.6 * LESION.sum()
        assert damaged[outline > 0].mean() > 180
        same_size = damaged.shape == picture.shape
        changes.append(np.abs(damaged - picture.astype(int)).mean() if same_size else -damaged.size)
    assert changes == sorted(set(changes))


def test_slices_are_spread_over_unseen_patients_of_one_tier(corpus):
    cheng = read_sources(corpus, ["cheng"])
    unseen = {case.patient_id for case in cases_in(Split.TEST, cheng)}
    assert {case.patient_id for case in choose_slices(cheng, len(unseen))} == unseen
    with pytest.raises(UnreadableError, match="run them apart"):
        choose_slices(read_sources(corpus, ["cheng", "web"]), 10)
    with pytest.raises(UnreadableError, match="no row of an unseen patient"):
        choose_slices(cases_in(Split.TRAIN, cheng), 10)


def test_the_command_stores_each_answer_and_draws_the_curves(tmp_path):
    image = save(tmp_path / "head.png", sample_pixels() * (255 / sample_pixels().max()))
    manifest = write_csv(tmp_path / "m.csv", [{"case_id": "a", "image": image, "label": "None"}])
    assert run("stress", manifest, "--out", tmp_path / "out").exit_code == 0
    cases = pd.read_csv(tmp_path / "out/cases.csv.gz").set_index(["damage", "level"])
    assert len(cases) == 1 + 5 * len(DAMAGES)
    assert cases.label["clean", 0] == "none"
    assert cases.ood_score["noise", 5] > cases.ood_score["clean", 0]
    assert "Too few to tell" in (tmp_path / "out/figure.svg").read_text()


def test_painting_out_leaves_nothing_of_the_lesion_and_keeps_the_rest():
    tissue = texture(1).astype(np.float32) // 3
    painted = [painted_out(np.where(LESION, value, tissue), LESION) for value in (0, 255)]
    assert np.array_equal(*painted)
    assert np.array_equal(painted[0][:40], tissue[:40])
    assert painted[0][LESION].mean() == pytest.approx(tissue.mean(), abs=15)
