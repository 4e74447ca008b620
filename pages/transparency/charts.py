"""Drawing charts, and choosing among many."""

import streamlit as st

from candidscan.bench.cards.evidence.estimates import Chart
from candidscan.pages.widgets.markup import show_template


def show_charts(*charts: Chart) -> None:
    show_template("estimates", charts=charts)


def show_chosen(choices: dict[str, list[Chart]], key: str) -> None:
    if not choices:
        st.markdown("This was not measured for the model in use.")
        return
    chosen = next(iter(choices))
    if len(choices) > 1:
        chosen = st.selectbox("Show", choices, format_func=capitalized, key=key, width=520)
    show_charts(*choices[chosen])


def capitalized(words: str) -> str:
    return words[:1].upper() + words[1:]
