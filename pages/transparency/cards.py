"""The full cards. An added model's texts are someone else's words, so every text is escaped."""

import streamlit as st

from candidscan.bench.cards.evidence.stored import (
    NOT_MEASURED,
    Evidence,
    Row,
    candidate_words,
    figure_words,
    side_by_side,
)
from candidscan.models.card import FEWEST_PATIENTS, Metric, ModelCard
from candidscan.models.figures import population_words, sample_words
from candidscan.models.tier import Tier
from candidscan.pages.widgets.markup import escaped

TIER_COLUMNS = ("Measure", "Development", "External", "Field")
FIELD_CELL = f":gray[{NOT_MEASURED}]"
NOT_COMPARABLE = (
    "**Cards of different tasks cannot be compared.** Accuracy counts names, Dice counts pixels, "
    "and mAP counts boxes. Each also depends on the cases: a large FLAIR abnormality is easier to "
    "outline than a small core, and three types are easier to tell apart than ten. Compare two "
    "models only on the same cases and the same task."
)
INTERVALS = (
    "- **95% interval.** The range that the figure could plausibly take with other patients of the "
    "same source. It resamples patients, not slices, and says nothing of other hospitals. With "
    f"fewer than {FEWEST_PATIENTS} patients, a card gives the count and “too few to tell”."
)


@st.fragment
def show_cards(evidence: Evidence) -> None:
    cards = {card.title: card for card in evidence.cards}
    title = st.segmented_control(
        "Model", cards, default=next(iter(cards)), required=True, label_visibility="collapsed"
    )
    card = cards[title]
    texts = {
        "Intended use": card.intended_use,
        "Population": card.population,
        "Reference standard": card.reference_standard,
    }
    st.markdown("\n\n".join(f"**{name}.** {escaped(text)}" for name, text in texts.items()))
    st.markdown("**Limits**\n" + "\n".join(f"- {escaped(limit)}" for limit in card.limits))
    _show_origin(card)
    for number, (sequence, rows) in enumerate(side_by_side(card).items()):
        with st.expander(f"Figures: {sequence}", expanded=number == 0):
            st.table([_cells(*row) for row in rows.items()], hide_index=True, border="horizontal")
    st.caption(candidate_words(card))
    st.info(NOT_COMPARABLE)
    st.subheader("How to read each metric", anchor=False)
    meanings = {metric.name: metric.meaning for metric in card.metrics}
    st.markdown(
        "\n".join([*(f"- **{n}.** {meaning}" for n, meaning in meanings.items()), INTERVALS])
    )


def _show_origin(card: ModelCard) -> None:
    with st.expander("Method, training data and terms"):
        st.markdown(escaped(card.method))
        for source in card.sources:
            st.markdown(
                f"- **{source.name}**, {source.patients} patients: {escaped(source.credit)}"
            )
        st.markdown(escaped(card.terms))
        st.caption(f"Weights SHA-256: `{card.weights_sha256}`")


def _cells(name: str, row: Row) -> dict[str, str]:
    measured = ("  \n".join(map(_figure, row[tier])) or FIELD_CELL for tier in Tier)
    return dict(zip(TIER_COLUMNS, (name, *measured, FIELD_CELL), strict=True))


def _figure(metric: Metric) -> str:
    basis = f"{escaped(population_words(metric))}; {sample_words(metric)}"
    return f"{figure_words(metric)}  \n:small[:gray[{basis}]]"
