"""Whose figures the Admin page shows. The choice holds for all of its sections."""

import streamlit as st

from candidscan.pages.site import Site
from candidscan.review.statistics.models import answering_models

SERVED = "The served answers"


def choose_model(site: Site) -> str | None:
    """Return the chosen model, or None for the served answers. One model alone is no choice."""
    models = sorted(answering_models(site.database), key=str.casefold)
    if not models[1:]:
        return None
    chosen = st.selectbox(
        "Figures of", [SERVED, *models], key="model", bind="query-params", width=340
    )
    return None if chosen == SERVED else chosen
