import numpy as np
import pandas as pd
import pytest

from candidscan.bench.scoring.evaluation_report.contents import summarize, summarize_models
from candidscan.bench.scoring.factors import factor_table
from candidscan.bench.scoring.resampling import Draws, Resamples
from candidscan.bench.scoring.statistics import ratio
from candidscan.bench.scoring.subgroups import find_groups, group_figures
from candidscan.data.tables.manifest import read_manifest
from tests.tables import write_csv


def cohort(rng, patients=120):
    return pd.DataFrame(
        {
            "patient_id": range(patients),
            "true_px": 1,
            "dice": rng.beta(5, 2, patients),
            "group_dataset": "one",
            "group_sex": rng.choice(["female", "male"], patients),
            "group_site": rng.choice(list("ABC"), patients),
        }
    )


def test_a_weakness_in_one_intersection_is_found():
    cases = cohort(np.random.default_rng(0), 240)
    cases.loc[(cases.group_sex == "female") & (cases.group_site == "B"), "dice"] -= 0.3
    worst = summarize(cases).metrics["dice"].worst
    assert (worst.levels, worst.groups_searched) == ({"sex": "female", "site": "B"}, 11)
    assert worst.gap.low < -0.25 < worst.gap.high < 0


def test_by_chance_alone_the_worst_groups_interval_rarely_excludes_zero():
    rng, resamples = np.random.default_rng(0), Resamples(pd.Series(range(120)))
    groups = list(find_groups(cohort(rng).filter(like="group_"), cross=2))
    widened = plain = 0
    for _ in range(100):
        dice = rng.beta(5, 2, 120)
        figures = group_figures(ratio(dice, 1), groups, resamples, Draws.figure)
        worst = min(figures, key=lambda figure: figure.value)
        widened += worst.gap.high < 0
        plain += worst.high < dice.mean()
    assert widened <= 4 < plain


def test_repeating_a_patients_slices_changes_no_interval():
    cases = cohort(np.random.default_rng(0))
    once, often = (summarize(each).metrics["dice"] for each in (cases, pd.concat([cases] * 5)))
    assert (often.overall.low, often.worst.gap.low) == pytest.approx(
        (once.overall.low, once.worst.gap.low), abs=1e-5
    )


def test_a_small_group_shows_its_count_alone_and_is_never_the_worst():
    cases = cohort(np.random.default_rng(0))
    cases.loc[:8, ["group_site", "dice"]] = "rare", 0
    level = summarize(cases)
    rare = next(each for each in level.subgroups if each.levels == {"site": "rare"}).metrics["dice"]
    assert (rare.patients, rare.value, rare.gap) == (9, None, None)
    assert "rare" not in level.metrics["dice"].worst.levels.values()


def test_lesion_free_cases_are_no_location():
    cases = cohort(np.random.default_rng(0)).assign(group_location=["left", "not stated"] * 60)
    assert {each.levels.get("location") for each in summarize(cases).subgroups} == {"left", None}


def test_a_group_in_which_all_have_a_lesion_has_no_predictive_value():
    cases = cohort(np.random.default_rng(0)).assign(
        true_finding=[True, False] * 60,
        finding=[True, False, False] * 40,
        group_location=["left", "not stated"] * 60,
    )
    groups = {tuple(each.levels.values()): each.metrics for each in summarize(cases).subgroups}
    assert groups["left",]["sensitivity"].value == pytest.approx(1 / 3)
    assert not {"npv", "precision", "f1"} & set(groups["left",])
    assert {"npv", "precision", "f1"} <= set(groups["female",])


def test_the_macro_average_gives_a_small_dataset_the_same_weight():
    cases = cohort(np.random.default_rng(0), 100).assign(dice=0.9)
    cases.loc[:9, ["group_dataset", "dice"]] = "small", 0.1
    result = summarize(cases).metrics["dice"]
    assert (result.overall.value, result.macro.value) == (0.82, 0.5)


def test_pairing_shows_a_difference_that_the_two_intervals_hide():
    rng = np.random.default_rng(0)
    cases = cohort(rng)
    rival = cases.assign(dice=cases.dice - rng.normal(0.01, 0.01, len(cases)))
    comparison = summarize_models({"a": cases, "b": rival}).metrics["dice"].comparison
    assert comparison.second.high > comparison.first.value
    assert 0 < comparison.difference.low < 0.01 < comparison.difference.high
    assert comparison.q < 0.01
    assert summarize_models({"a": cases, "b": cases}).metrics["dice"].comparison.q == 1


def test_cells_typed_in_different_ways_fall_in_one_group(tmp_path):
    columns = ("sex", "scanner", "field_strength", "study_date", "site", "age", "slice_mm")
    typed = [
        ("F", "SIEMENS Avanto", "1.5T", "2019-03-04", "St  Mary", "40", "4"),
        ("female", "Siemens Healthineers", "1,494", "04.03.2019", "st mary", "59.9", "1,6 mm"),
        ("Woman", "siemens", "1.5 Tesla", "20190304", "ST MARY", "045Y", "2"),
    ]
    rows = [
        {"case_id": number, "image": "a.png", **dict(zip(columns, cells, strict=True))}
        for number, cells in enumerate(typed)
    ]
    table = factor_table(read_manifest(write_csv(tmp_path / "m.csv", rows))).drop_duplicates()
    names = ["sex", "vendor", "field_strength", "year", "site", "age", "slice_thickness"]
    assert table[names].to_numpy().tolist() == [
        ["female", "Siemens", "1.5 T", "2019", "St  Mary", "40 to 59", "1.5 to 4 mm"]
    ]


def test_no_false_lesion_in_a_few_patients_leaves_room_for_some():
    """3.689 is the tabulated upper 95% Poisson limit for a count of 0."""
    draws = Resamples(pd.Series(range(15))).draw(ratio(np.zeros(15), 1))
    assert draws.figure(is_count=True).high == pytest.approx(3.689 / 15, abs=1e-4)


def test_no_group_is_called_the_worst_while_it_beats_all_cases():
    """The failures are in sites too small to be searched."""
    cases = cohort(np.random.default_rng(0)).drop(columns="group_sex")
    cases.loc[:17, ["group_site", "dice"]] = [[f"rare {n % 2}", 0.0] for n in range(18)]
    assert summarize(cases).metrics["dice"].worst is None


def test_a_mean_has_its_quartiles_and_a_dominated_group_its_median():
    cases = cohort(np.random.default_rng(0)).assign(hd95_mm=[900.0, *np.linspace(1, 3, 119)])
    level = summarize(cases)
    spread = level.metrics["hd95_mm"].quartiles
    assert [spread.q1, spread.median, spread.q3] == pytest.approx(
        cases.hd95_mm.quantile([0.25, 0.5, 0.75]).tolist()
    )
    for group in (each for each in level.subgroups if list(each.levels) == ["site"]):
        own = cases.hd95_mm[cases.group_site == group.levels["site"]]
        assert group.metrics["hd95_mm"].median == (
            pytest.approx(own.median()) if 0 in own else None
        )
