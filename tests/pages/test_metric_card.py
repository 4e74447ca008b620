import re
from types import SimpleNamespace

import pytest

from candidscan.bench.cards.populations import SHIPPED_FIGURES
from candidscan.data.vocabulary import Sequence
from candidscan.models.card import Metric
from candidscan.models.figures import population_words
from candidscan.pages.widgets.markup import TEMPLATES
from candidscan.pages.widgets.metric_card import MetricCard
from candidscan.review.field_accuracy.accuracy import PublishedField
from candidscan.review.statistics.intervals import Share
from tests.builders import sample_scan

POPULATIONS = [each for figures in SHIPPED_FIGURES.values() for each in figures]
# These sources are called by a plain word.
CODE_NAMES = {name for each in POPULATIONS for name in each.sources} - {"web", "teaching"}
NO_FIELD = PublishedField({}, {}, {})


def metric(key, tier, sequence, value=0.8, **fields):
    sample = {"patients": 20, "cases": 50, "unit": "slices", "population": "some (lgg)"}
    figure = {"is_share": True, "value": value, "low": value - 0.1, "high": value + 0.05}
    named = {"key": key, "name": key.capitalize(), "meaning": "As named."}
    return Metric(tier=tier, sequence=sequence, **named | sample | figure | fields)


@pytest.fixture(scope="module")
def drawn(pipeline):
    fields = {"sequence": Sequence.FLAIR, "verdict": "in_scope"}
    analysis = pipeline.analyze(sample_scan()).analysis.model_copy(update=fields)

    def draw(*metrics, field=NO_FIELD):
        card = pipeline.tumour.card.model_copy(update={"metrics": metrics})
        return MetricCard.of(analysis, [card], field)

    return draw


def test_no_population_is_shown_by_a_datasets_code_name():
    for population in POPULATIONS:
        words = population_words(metric("dice", "external", None, population=population.words))
        assert not CODE_NAMES & set(re.findall(r"[\w-]+", words)), words


def test_only_this_sequence_is_drawn_and_no_mixed_figure_fills_a_gap(drawn):
    card = drawn(
        metric("sensitivity", "external", None, 0.6),
        metric("sensitivity", "development", None, 0.5),
        metric("sensitivity", "development", "FLAIR", 0.9),
        metric("sensitivity", "development", "T1c", 0.3),
        metric("type", "development", None),
        metric("wrong", "development", None, 0.2, verdict="caution"),
    )
    dots = [(dot.tier, dot.words, dot.is_mixed) for dot in card.rows.pop("Sensitivity")]
    assert (dots, card.rows) == ([("development", "90%", False)], {})
    assert "not measured" in card.legend["field"]


def test_a_sites_figures_join_the_same_axis(drawn, pipeline):
    shares = {"error": None, "sensitivity": None, "specificity": Share(0.7, 0.5, 0.8)}
    groups = {pipeline.tumour.card.short_name: {"FLAIR": SimpleNamespace(audited=30, **shares)}}
    own = metric("false_alarms", "development", "FLAIR", 0.2)
    _, field = drawn(own, field=PublishedField({}, groups, {})).rows[own.name]
    assert list(vars(field.share).values()) == pytest.approx([0.3, 0.2, 0.5])


def test_a_dot_and_its_interval_stand_at_their_values_and_text_stays_text(drawn):
    card = drawn(metric("dice", "external", "FLAIR", 0.8, population="<img src=x>"))
    html = TEMPLATES.get_template("metric_card.html").render(card=card)
    assert re.findall(r"(?:left|right): ([\d.]+)%", html) == ["70.0", "15.0", "80.0"]
    assert "<img" not in html
    assert "20 patients" in html.partition("<details>")[2]
