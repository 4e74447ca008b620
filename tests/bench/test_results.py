"""The committed summaries follow from the committed per-case results."""

import pandas as pd
import pytest

from candidscan.bench.running.stress_curves import summarize_stress
from candidscan.bench.scoring.evaluation_report.contents import summarize
from candidscan.bench.stored_results import CASES_FILE, RESULTS, SUMMARY_FILE
from candidscan.experiments.datasets.duplicates import summarize_duplicates
from candidscan.experiments.datasets.metadata import summarize_metadata
from candidscan.experiments.retraining.leakage import summarize_leakage
from candidscan.experiments.retraining.loop_summary import summarize_loop
from candidscan.experiments.retraining.transfer import summarize_ablation, summarize_transfer
from candidscan.experiments.shipped_models.diseases import summarize_diseases
from candidscan.experiments.shipped_models.fusion import summarize_fusion
from candidscan.experiments.shipped_models.noise import floors_in, summarize_noise
from candidscan.experiments.store import stored_trials, summarize_shares
from candidscan.models.bundle import SHIPPED, TUMOUR, Bundle
from candidscan.models.noise_floor import shipped_floor

ROUNDED = {"check_dtype": False, "atol": 6e-4}


@pytest.mark.parametrize(
    ("experiment", "summary_of"),
    [
        ("leakage", summarize_leakage),
        ("transfer", summarize_transfer),
        ("ablation", summarize_ablation),
        ("metadata", summarize_metadata),
        ("stress", summarize_stress),
        ("shortcuts", summarize_shares),
        ("diseases", summarize_diseases),
        ("fusion", summarize_fusion),
        ("location", summarize_shares),
        ("loop", summarize_loop),
        ("noise", summarize_noise),
        ("follow", summarize_shares),
        ("identity", summarize_shares),
    ],
)
def test_an_experiments_summary_is_that_of_its_cases(experiment, summary_of):
    stored, again = (
        pd.read_csv(RESULTS / experiment / SUMMARY_FILE),
        summary_of(RESULTS / experiment),
    )
    pd.testing.assert_frame_equal(again.reset_index(drop=True), stored, **ROUNDED)


def test_the_counts_of_duplicates_are_those_of_the_stored_pairs():
    stored = pd.read_csv(RESULTS / "duplicates" / SUMMARY_FILE).convert_dtypes()
    again = summarize_duplicates(RESULTS / "duplicates", images=0, seconds=0)
    counted = ~stored.measure.isin(["images", "seconds"])
    pd.testing.assert_frame_equal(again[counted], stored[counted])


def test_the_noise_floor_in_use_is_the_measured_one():
    assert shipped_floor().floors == floors_in(RESULTS / "noise")


def test_no_patient_was_on_both_sides_unless_slices_were_mixed():
    cases = pd.concat(
        stored_trials(RESULTS / experiment) for experiment in ("leakage", "transfer", "ablation")
    )
    assert set(cases.split[cases.patient_seen]) == {"slices mixed"}


@pytest.mark.parametrize("report", ["nnunet", "subgroups/development", "subgroups/external"])
def test_a_reports_figures_are_those_of_its_cases(report):
    cases = pd.read_csv(RESULTS / report / CASES_FILE)
    stored = (
        pd.read_csv(RESULTS / report / SUMMARY_FILE).query("unit == 'case'").set_index("metric")
    )
    results = summarize(
        cases.assign(group_dataset="all").filter(regex="^(?!group_)|dataset")
    ).metrics
    again = pd.DataFrame({key: each.overall.model_dump() for key, each in results.items()}).T
    again = again.loc[stored.index, ["patients", "cases", "value", "low", "high"]].astype(float)
    pd.testing.assert_frame_equal(again, stored[list(again)], check_names=False, **ROUNDED)


def test_the_subgroup_study_agrees_with_the_shipped_card():
    cases = pd.read_csv(RESULTS / "subgroups/development" / CASES_FILE)
    card = {metric.key: metric.value for metric in Bundle.open(SHIPPED / TUMOUR).card.metrics}
    cheng = cases[cases.group_dataset == "cheng"]
    assert cheng.dice.mean() == pytest.approx(card["cheng_dice"], abs=0.005)
