"""This site's field accuracy, as far as anyone may see it."""

import streamlit as st

from candidscan.bench.cards.evidence.estimates import FIELD, Estimate, Interval
from candidscan.bench.cards.evidence.stored import ALL_STUDIES, FOUND, MARKED, WRONG, FieldFigures
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import share_words
from candidscan.review.field_accuracy.accuracy import Accuracy, PublishedField

FRESH_SECONDS = 30
METHOD = (
    "Every report is reviewed, a random sample of the other studies is read blind, and each part "
    "is weighted by its size. An answer is wrong if its finding is, or its type where the reader "
    "names one too. The 95% intervals resample patients, and are widened for what is "
    "unsettled or withdrawn. The figures cover answered studies that were given for review, each "
    "once for each model, and take the readers as right."
)


def public_field(site: Site) -> PublishedField:
    return _public_field(site, id(site))


@st.cache_resource(ttl=FRESH_SECONDS, show_spinner=False)
def _public_field(_site: Site, _which: int) -> PublishedField:
    return PublishedField.of(_site.database)


def figure_cells(of: Accuracy) -> dict[str, str]:
    shares = {
        "Wrong answers": of.error,
        "Sensitivity": of.sensitivity,
        "Specificity": of.specificity,
    }
    return {name: share_words(share) for name, share in shares.items()}


def field_figures(field: PublishedField) -> FieldFigures:
    figures = {}
    for model, whole in field.by_model.items():
        for group, each in ({ALL_STUDIES: whole} | field.groups[model]).items():
            for measure, share, patients in (
                (FOUND, each.sensitivity, each.tumour_patients),
                (MARKED, each.false_alarms, each.clear_patients),
                (WRONG, each.error, each.patients_audited),
            ):
                interval = Interval(share.value, share.low, share.high) if share else None
                estimate = Estimate("", FIELD, interval, patients, unit="studies")
                figures[model, group, measure] = estimate
    return figures
