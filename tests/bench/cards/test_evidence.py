import json
import re
import shutil

import pandas as pd
import pytest

from candidscan.bench.cards.evidence import confidence, headline, statements
from candidscan.bench.cards.evidence.downloads import public_files
from candidscan.bench.cards.evidence.stored import NOT_MEASURED, Evidence, side_by_side
from candidscan.bench.stored_results import RESULTS
from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import GATE, SHIPPED, TUMOUR, Bundle

BUNDLES = tuple(Bundle.open(SHIPPED / name) for name in (TUMOUR, GATE))
FIGURE = re.compile(r"\*\*[\d.]+%?\*\*")


def changed(**fields):
    return tuple(Bundle(each.folder, each.card.model_copy(update=fields)) for each in BUNDLES)


def sentences(evidence):
    reasons = [line for reason in statements.reasons(evidence) for line in reason.measured]
    return [*reasons, *statements.learned(evidence)]


def test_each_of_eight_reasons_has_a_figure_and_every_lookup_finds_one():
    reasons = statements.reasons(Evidence(BUNDLES))
    assert [bool(FIGURE.search(" ".join(each.measured))) for each in reasons] == [True] * 8
    unmeasured = [line for line in sentences(Evidence(BUNDLES)) if NOT_MEASURED in line]
    assert all(line.endswith(f": {NOT_MEASURED}.") for line in unmeasured)
    assert len(unmeasured) == 6


def test_each_sequence_has_all_its_own_main_figures_and_no_other():
    tables = headline.sequence_rows(Evidence(BUNDLES))
    keys = {name: {m.key for row in rows for m in row.metrics} for name, rows in tables.items()}
    assert {"lgg_t1c_sensitivity", "africa_t1c_dice_3d", "africa_t1c_map50"} <= keys["T1c"]
    assert not {key for own in keys.values() for key in own if key.startswith("web")}
    assert all(row.metrics for row in headline.study_rows(Evidence(BUNDLES)))


def test_the_headline_describes_only_the_models_that_serve():
    tumour = BUNDLES[0].card
    own = next(m for m in tumour.metrics if m.key == "lgg_flair_sensitivity")
    added = tumour.model_copy(update={"metrics": (own.model_copy(update={"value": 0.1}),)})
    evidence = Evidence(BUNDLES, serving={Sequence.FLAIR: added})
    rows = headline.sequence_rows(evidence)[Sequence.FLAIR]
    assert [m.value for row in rows for m in row.metrics] == [0.1]
    assert not any(row.metrics for row in headline.study_rows(evidence))


def test_without_stored_results_the_page_states_no_figure(tmp_path):
    assert not any(map(FIGURE.search, sentences(Evidence(changed(metrics=()), tmp_path))))


def test_the_sentences_follow_the_stored_results(tmp_path):
    table = pd.read_csv(shutil.copytree(RESULTS / "leakage", tmp_path / "leakage") / "summary.csv")
    table.assign(dice=0.11, low=0.01, high=0.21).to_csv(tmp_path / "leakage/summary.csv")
    assert "**0.11** (0.01 to 0.21)" in " ".join(sentences(Evidence(BUNDLES, tmp_path)))


def test_experiments_of_the_shipped_weights_do_not_speak_for_others():
    own, other = Evidence(BUNDLES), Evidence(changed(weights_sha256="0" * 64))
    stamped = {"diseases", "follow", "fusion", "noise", "shortcuts", "stress", "subgroups"}
    assert set(own.experiments) - set(other.experiments) == stamped
    assert other.table("stress") is None


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda bundle: bundle.card.name)
def test_every_figure_of_a_card_stands_once_under_its_own_tier_and_in_the_chai_card(bundle):
    placed = [
        (metric.key, tier)
        for rows in side_by_side(bundle.card).values()
        for row in rows.values()
        for tier, metrics in row.items()
        for metric in metrics
    ]
    assert sorted(placed) == sorted((metric.key, metric.tier) for metric in bundle.card.metrics)
    files = public_files(Evidence(BUNDLES))[bundle.card.title]
    chai = json.loads(files[f"{bundle.card.name}-chai.json"]())["KeyMetrics"]
    assert len(chai["UsefulnessUsabilityEfficacy"] + chai["SafetyReliability"]) == len(placed)


def test_no_study_gives_another_figure_under_the_name_of_a_cards_measure():
    on_cards = {metric.name for bundle in BUNDLES for metric in bundle.card.metrics}
    assert on_cards.isdisjoint(pd.read_csv(RESULTS / "shortcuts/summary.csv").measure)


def test_the_curves_of_answers_with_known_errors():
    """Sure answers are all right. Of the unsure ones half are, and the input check has no clue."""
    cases = pd.DataFrame({"patient_id": range(40), "error_risk": [0] * 20 + [0.25] * 20}).assign(
        dataset="cheng",
        true_sequence="T1c",
        true_label="glioma",
        label=["glioma"] * 30 + ["none"] * 10,
        ood_score=0.1,
        probability=float("nan"),
    )
    bins = confidence.reliability(cases)
    assert bins[["stated", "right", "cases"]].values.tolist() == [[0.75, 0.5, 20], [1, 1, 20]]
    curves = confidence.risk_and_coverage(cases).set_index("curve")[["coverage", "risk"]]
    assert curves.loc[["by error risk, development"]].values.tolist() == [[0.5, 0], [1, 0.25]]
    assert curves.loc[["by input check, development"]].values.tolist() == [[1, 0.25]]
