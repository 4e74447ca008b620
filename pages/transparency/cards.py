"""A full card. An added model's texts are someone else's words, so every text is escaped."""

import streamlit as st

from candidscan.bench.cards.evidence.stored import candidate_words, card_charts
from candidscan.models.card import ModelCard
from candidscan.models.sources import limit_words, source_name
from candidscan.pages.transparency.charts import show_chosen
from candidscan.pages.widgets.markup import escaped

NOT_COMPARABLE = (
    "Each metric is explained under its chart. Compare two models only on the same cases and the "
    "same task: accuracy counts names, Dice counts pixels, and mAP counts boxes."
)


def show_card(card: ModelCard, key: str) -> None:
    about, figures = st.tabs(["Purpose and limits", "Figures"])
    texts = {
        "Intended use": card.intended_use,
        "Population": card.population,
        "Reference standard": card.reference_standard,
        "Method": card.method,
        "Terms": card.terms,
    }
    lists = {
        "Limits": [limit_words(limit) for limit in card.limits],
        "Training data": [
            f"{each.patients} patients: {source_name(each.name)}. {each.credit}"
            for each in card.sources
        ],
    }
    about.markdown("\n\n".join(f"**{name}.** {escaped(text)}" for name, text in texts.items()))
    for name, lines in lists.items():
        if lines:
            about.markdown(f"**{name}**" + "".join(f"\n- {escaped(line)}" for line in lines))
    about.caption(f"{candidate_words(card)} Weights SHA-256: {card.weights_sha256}")
    with figures:
        st.markdown(NOT_COMPARABLE)
        show_chosen(card_charts(card), key)
