"""This site's field accuracy, as far as anyone may see it."""

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import share_words
from candidscan.review.field_accuracy.accuracy import READS_FOR_A_GROUP, Accuracy, PublishedField

FRESH_SECONDS = 30
METHOD = (
    "Every report is reviewed, a random sample of the other studies is read blind, and each part "
    "is weighted by its size. An answer is wrong if its finding is, or its type where the reader "
    "names one too. Brackets hold 95% intervals that resample patients, widened for what is "
    "unsettled or withdrawn. The figures cover answered studies that were given for review, each "
    "once for each model, and take the readers as right."
)
NOT_YET = (
    "**No field accuracy has been measured yet** for the tumour model in use. Nobody knows how "
    "often it is right on the scans uploaded here. Reports of incorrect results do not tell us, "
    "because people report only what they notice. **Blind reads still missing: {}.**"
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


def show_field(field: PublishedField, serving: str) -> None:
    if missing := field.reads_missing(serving):
        st.warning(NOT_YET.format(missing), icon=":material/warning:")
    rows = [
        {"Model": model, "On": name.replace("_", " "), "Blind reads": f"{each.audited:,}"}
        | figure_cells(each)
        for model, whole in field.by_model.items()
        for name, each in ({"all studies": whole} | field.groups[model]).items()
    ]
    if rows:
        st.subheader("Field accuracy at this site", anchor=False)
        st.table(rows, hide_index=True, border="horizontal")
        st.caption(f"{METHOD} Groups of under {READS_FOR_A_GROUP} reads are not shown.")
