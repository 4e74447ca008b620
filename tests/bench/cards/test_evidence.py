import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

from candidscan.bench.cards.evidence import confidence
from candidscan.bench.cards.evidence.downloads import NO_KEY, evidence_archive, public_files
from candidscan.bench.cards.evidence.estimates import FIELD, Chart, Estimate, Interval
from candidscan.bench.cards.evidence.experiments import EXPERIMENTS, experiment_charts
from candidscan.bench.cards.evidence.headline import Group, Hundred, headlines
from candidscan.bench.cards.evidence.reasons import learned, reasons
from candidscan.bench.cards.evidence.stored import (
    ALL_STUDIES,
    FOUND,
    MARKED,
    Evidence,
    card_charts,
)
from candidscan.bench.stored_results import RESULTS
from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import GATE, SHIPPED, TUMOUR, Bundle
from candidscan.models.sources import SOURCE_NAMES, limit_words

BUNDLES = tuple(Bundle.open(SHIPPED / name) for name in (TUMOUR, GATE))
CARD = BUNDLES[0].card
FIGURE = re.compile(r"\*\*[\d.]+%?\*\*")
CODES = set(SOURCE_NAMES) - {"web", "teaching", "tumour-free", "heads"}  # those are plain words


def changed(**fields):
    return tuple(Bundle(each.folder, each.card.model_copy(update=fields)) for each in BUNDLES)


def with_figures(**figures):
    """The evidence of a tumour model whose card has these values, lows and highs instead."""
    metrics = [
        each.model_copy(update=dict(zip(Interval._fields, figures.get(each.key, ()), strict=False)))
        for each in CARD.metrics
    ]
    return Evidence((changed(metrics=metrics)[0], BUNDLES[1]))


def sentence(evidence, title):
    return next(reason.sentence for reason in reasons(evidence) if reason.title == title)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    zipfile.ZipFile(io.BytesIO(evidence_archive(Evidence(BUNDLES)))).extractall(folder)
    return folder


def test_each_of_eight_reasons_compares_two_figures_and_every_lookup_finds_one():
    evidence = Evidence(BUNDLES)
    found = reasons(evidence)
    assert [", against {other}" in each.finding for each in found] == [True] * 8
    assert all(row.patients or row.tier == FIELD for each in found for row in each.chart.rows)
    assert all(len(evidence.metrics(*each.metrics)) == len(each.metrics) for each in found)
    shown = {name for each in found for name in each.experiments}
    assert shown == {name for name in EXPERIMENTS if experiment_charts(evidence, name)}
    assert len(FIGURE.findall(learned(evidence))) == 2


@pytest.mark.parametrize(
    ("plain_t1", "words"),
    [
        ((0.3, 0.2, 0.4), "**30%** of glioma slices on plain T1, against **70%** on FLAIR."),
        ((0.9, 0.85, 0.95), "**90%** of glioma slices on plain T1, against **70%** on FLAIR."),
        ((0.9, 0.6, 1), "against **70%** on FLAIR, though that gap may be chance."),
        ((None, None, None), "too few patients were tested to tell."),
    ],
)
def test_a_sentence_says_only_what_the_intervals_allow(plain_t1, words):
    evidence = with_figures(lgg_flair_sensitivity=(0.7, 0.6, 0.8), lgg_t1_sensitivity=plain_t1)
    assert sentence(evidence, "Sequences and protocols").endswith(words)


def test_a_figure_stands_alone_where_its_comparison_has_too_few_patients():
    evidence = with_figures(lgg_flair_sensitivity=[None] * 3, lgg_t1_sensitivity=(0.3, 0.2, 0.4))
    words = sentence(evidence, "Sequences and protocols")
    assert words.endswith("**30%** of glioma slices on plain T1.")


def test_the_difference_of_two_shares_is_newcombes():
    """Newcombe 1998, Statistics in Medicine 17:873: 56 of 70 against 48 of 80."""
    gap = Interval(0.8, 0.6918, 0.8770).minus(Interval(0.6, 0.4905, 0.7004))
    assert gap == pytest.approx((0.2, 0.0524, 0.3339), abs=2e-4)


def test_a_paired_comparison_follows_its_stored_difference(tmp_path):
    table = pd.read_csv(shutil.copytree(RESULTS / "leakage", tmp_path / "leakage") / "summary.csv")
    table.assign(dice=-0.11, low=-0.21, high=-0.01).to_csv(tmp_path / "leakage/summary.csv")
    words = sentence(Evidence(BUNDLES, tmp_path), "Evaluation design")
    assert words.endswith("against **-0.11** on new patients.")  # unpaired, it might be chance


def test_without_stored_results_no_sentence_states_a_figure(tmp_path):
    evidence = Evidence(changed(metrics=()), tmp_path)
    assert all(each.sentence.endswith("not measured.") for each in reasons(evidence))
    assert not FIGURE.search(learned(evidence))
    assert [row.value_words for row in headlines(evidence)["whole studies"].pair] == [
        "not measured"
    ] * 2


def test_a_few_easy_patients_abroad_neither_head_the_page_nor_look_better():
    figures = {"tumour_studies_found": (0.9, 0.8, 0.97), "africa_studies_found": (1, 0.8, 1)}
    (headline,) = headlines(with_figures(**figures)).values()
    assert [(row.tier, row.unit) for row in headline.pair] == [("development", "studies")] * 2
    assert headline.pair[0].value_words == "90%"
    found, marked = headline.charts
    assert "other hospitals and familiar hospitals may be chance" in found.note
    assert "had a tumour over 30 mm" in found.note
    assert found.leads_with_intervals
    assert [row.value_words for row in marked.rows[1:]] == ["not measured"] * 2


def test_a_sites_own_figures_head_the_page_once_it_has_both():
    own = Estimate("", FIELD, Interval(0.3, 0.2, 0.4), 50)
    found = {(CARD.short_name, ALL_STUDIES, FOUND): own}
    shadow = {("shadow 0", ALL_STUDIES, MARKED): own}
    evidence = with_figures(tumour_studies_found=(0.9, 0.8, 1))
    (headline,) = headlines(replace(evidence, field=found | shadow)).values()
    assert headline.tier == "development"
    assert "is lower at this site" in headline.charts[0].note
    both = replace(evidence, field=found | shadow | {(CARD.short_name, ALL_STUDIES, MARKED): own})
    assert headlines(both)["whole studies"].pair == (own, own)
    assert [len(chart.rows) for chart in both.field_charts(CARD)] == [1, 1]


def test_the_headline_describes_only_the_models_that_serve():
    own = next(m for m in CARD.metrics if m.key == "lgg_flair_sensitivity")
    added = CARD.model_copy(update={"metrics": (own.model_copy(update={"value": 0.1}),)})
    found = headlines(Evidence(BUNDLES, serving={Sequence.FLAIR: added}))
    assert list(found) == ["FLAIR", "contrast T1", "plain T1", "T2"]
    assert [row.value_words for row in found["FLAIR"].pair] == ["10%", "not measured"]
    on_t1c = [row.interval.value for row in found["contrast T1"].found if row.interval]
    assert len(on_t1c) > 1
    assert found["contrast T1"].pair[0].interval.value == min(on_t1c)
    beside = headlines(Evidence(BUNDLES, serving={Sequence.DWI: added}))
    assert list(beside)[:2] == ["whole studies", "DWI"]


@pytest.mark.parametrize(("marked", "unit"), [(0.2, "studies"), (None, "slices")])
def test_an_added_models_studies_head_the_page_if_they_give_both_figures(marked, unit):
    keys = "tumour_studies_found", "free_studies_marked", "lgg_flair_sensitivity"
    figures = dict(zip(keys, [(0.9, 0.8, 1), (marked, 0.1, 0.3), (0.5, 0.4, 0.6)], strict=True))
    metrics = with_figures(**figures).metrics(*keys)
    added = CARD.model_copy(update={"metrics": metrics, "description": object()})
    headline = headlines(Evidence(BUNDLES, serving={Sequence.FLAIR: added}))["FLAIR"]
    assert (headline.pair[0].unit, headline.sequence) == (unit, Sequence.FLAIR)


def test_a_hundred_people_by_hand():
    hundred = Hundred.of(10, Interval(0.9, 0.75, 1), Interval(0.1, 0.05, 0.2))
    assert (hundred.with_tumour, hundred.without) == (Group(10, 9, 7, 10), Group(90, 9, 4, 18))
    assert hundred.true_marks.interval == pytest.approx((9 / 18, 7.5 / 25.5, 10 / 14.5))
    nothing = Interval(0, 0, 0.2)
    assert Hundred.of(10, nothing, nothing).true_marks.interval is None


def test_a_share_is_not_rounded_to_all_and_an_axis_holds_every_interval():
    row = Estimate("", interval=Interval(0.9997, -0.5, 2.5))
    assert row.value_words == "99.9%"
    assert replace(row, interval=Interval(0.99, 0.93, 0.9997)).range_words == "93 to 100%"
    assert (Chart("", [row]).ends, Chart("", [row]).place(1)) == ((-1, 3), 50)


def test_experiments_of_the_shipped_weights_do_not_speak_for_others():
    own, other = Evidence(BUNDLES), Evidence(changed(weights_sha256="0" * 64))
    stamped = {"diseases", "follow", "fusion", "noise", "shortcuts", "stress", "subgroups"}
    assert set(own.experiments) - set(other.experiments) == stamped
    assert experiment_charts(other, "stress") == {}
    assert set(own.experiments) == set(EXPERIMENTS)


@pytest.mark.parametrize("card", [each.card for each in BUNDLES], ids=lambda card: card.name)
def test_every_figure_of_a_card_is_drawn_once_and_is_in_the_chai_card(card):
    rows = [row for own in card_charts(card).values() for chart in own for row in chart.rows]
    drawn = [row for row in rows if row.patients]
    assert sorted(map(repr, drawn)) == sorted(repr(Estimate.of(each)) for each in card.metrics)
    chai = json.loads(public_files(Evidence(BUNDLES))[f"{card.name}-chai.json"]())["KeyMetrics"]
    assert len(chai["UsefulnessUsabilityEfficacy"] + chai["SafetyReliability"]) == len(drawn)


def test_a_group_that_stands_out_is_flagged():
    stored = pd.concat(map(pd.read_csv, RESULTS.glob("subgroups/*/subgroups.csv")))
    charts = experiment_charts(Evidence(BUNDLES), "subgroups").values()
    flags = [bool(row.remark) for (chart,) in charts for row in chart.rows]
    assert (len(flags), sum(flags)) == (len(stored), stored.stands_out.sum())


def test_no_source_is_named_by_its_code(unpacked):
    evidence = Evidence(BUNDLES)
    shown = [reasons(evidence), (unpacked / "README.md").read_text()]
    shown += [experiment_charts(evidence, name) for name in EXPERIMENTS]
    for card in evidence.cards:
        shown += [card_charts(card), list(map(limit_words, card.limits))]
        assert {source.name for source in card.sources} <= set(SOURCE_NAMES)
    assert not (CODES | {"T1c"}) & set(re.findall(r"[\w-]+", repr(shown)))


def test_no_study_gives_another_figure_under_the_name_of_a_cards_measure():
    on_cards = {metric.name for bundle in BUNDLES for metric in bundle.card.metrics}
    assert on_cards.isdisjoint(pd.read_csv(RESULTS / "shortcuts/summary.csv").measure)


def test_stated_risks_and_coverage_of_answers_with_known_errors():
    """Sure answers are all right. Of the unsure ones half are, and the input check has no clue."""
    risk, wrong = pd.Series([0] * 20 + [0.25] * 20), pd.Series([False] * 30 + [True] * 10)
    answers = pd.DataFrame({"patient_id": range(40), "wrong_finding": wrong})

    def shown(rows):
        return [(row.label, row.value_words) for row in rows]

    bins = confidence.reliability(answers, "development", risk, wrong)
    assert shown(bins) == [("stated as 0%", "0%"), ("stated as 25%", "50%")]
    kept = confidence.risk_by_coverage(answers, "development", risk)
    assert shown(kept) == [("keeping 50%", "0%"), ("keeping 100%", "25%")]
    no_clue = confidence.risk_by_coverage(answers, "development", 0 * risk)
    assert shown(no_clue) == [("keeping 100%", "25%")]


def test_every_column_of_the_download_has_its_key(unpacked):
    key = pd.read_csv(unpacked / "columns.csv")
    columns = {
        (path.relative_to(unpacked).as_posix(), column)
        for path in unpacked.rglob("*.csv")
        for column in pd.read_csv(path, nrows=0)
    }
    assert set(zip(key.file, key.column, strict=True)) == columns
    assert key[key.meaning == NO_KEY].values.tolist() == []
    assert len(list(unpacked.glob("experiments/**/*.csv"))) == len(list(RESULTS.rglob("*.csv*")))


def test_the_downloads_script_recomputes_the_card_without_our_package(unpacked, tmp_path):
    folder = shutil.copytree(unpacked, tmp_path / "own", ignore=lambda *_: ["experiments"])
    alone = "import runpy, sys; sys.modules['candidscan'] = None; "
    alone += "runpy.run_path('recompute.py', run_name='__main__')"

    def run():
        command = [sys.executable, "-c", alone]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    done = run()
    assert (done.returncode, done.stderr) == (0, "")
    for each in (metric for metric in CARD.metrics if metric.heads_card):
        figure = f"{each.value:.1%} ({each.low:.1%} to {each.high:.1%})"
        assert f"{each.name}, on {each.population}\n  recomputed {figure}" in done.stdout
    cases = folder / "models/tumour/cases.csv"
    pd.read_csv(cases).assign(label="none").to_csv(cases, index=False)
    assert ((done := run()).returncode, "DIFFERS" in done.stdout) == (1, True)
