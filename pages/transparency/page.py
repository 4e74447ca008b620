"""A summary to read in a minute, with the detail in tabs below it."""

from collections.abc import Iterable

import streamlit as st

from candidscan.bench.cards.evidence import statements
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.inference.analysis import Verdict
from candidscan.models.figures import mark_meaning_words
from candidscan.pages.site import Site
from candidscan.pages.transparency.cards import FIELD_CELL, TIER_COLUMNS, show_cards
from candidscan.pages.transparency.charts import show_charts
from candidscan.pages.transparency.field import public_field, show_field
from candidscan.pages.transparency.files import show_files
from candidscan.review.field_accuracy.accuracy import PublishedField

BY_VERDICT = {statements.IN_SCOPE_ROW: Verdict.IN_SCOPE, statements.CAUTION_ROW: Verdict.CAUTION}
TIERS = (
    "**Development:** unseen patients of the training sources, a best case. **External:** sources "
    "that nothing was trained or tuned on. **Field:** this site's reviewed uploads. Brackets hold "
    "95% intervals. The tiers differ in their patients too, so a gap has no single cause."
)


def transparency_page(site: Site) -> None:
    evidence = Evidence(site.pipeline.bundles)
    with st.container(horizontal_alignment="center"), st.container(width=1100):
        _show_summary(evidence, public_field(site), site.pipeline.tumour.card.short_name)
        tabs = {
            "Model cards": show_cards,
            "Why results are lower": _show_reasons,
            "Charts": show_charts,
            "Learned and next": _show_outlook,
            "Downloads": show_files,
        }
        for tab, show in zip(st.tabs(list(tabs)), tabs.values(), strict=True):
            with tab:
                show(evidence)


def _show_summary(evidence: Evidence, field: PublishedField, serving: str) -> None:
    st.header("How far can these models be trusted?", anchor=False)
    show_field(field, serving)
    st.markdown(_bullets(statements.IN_BRIEF))
    own = {name: field.group(serving, verdict) for name, verdict in BY_VERDICT.items()}
    cells = {name: str(accuracy.error) for name, accuracy in own.items() if accuracy}
    rows = [(*row, cells.get(row[0], FIELD_CELL)) for row in statements.headline_rows(evidence)]
    columns = dict(zip(TIER_COLUMNS, zip(*rows, strict=True), strict=True))
    st.table(columns, hide_index=True, border="horizontal")
    st.markdown(mark_meaning_words(evidence.cards[0]))
    st.caption(TIERS)
    for card in evidence.cards:
        if card.description:
            served = ", ".join(card.description.sequences)
            st.info(f"The added model {card.name} reads {served}. Only its own card speaks for it.")


def _show_reasons(evidence: Evidence) -> None:
    st.subheader("Why real-world results are lower", anchor=False)
    for number, reason in enumerate(statements.reasons(evidence), start=1):
        with st.container(border=True):
            st.markdown(
                f"**{number}. {reason.title}.** {reason.why}\n\n{_bullets(reason.measured)}"
            )


def _show_outlook(evidence: Evidence) -> None:
    st.subheader("What we have learned from real uploads", anchor=False)
    st.markdown(_bullets(statements.learned(evidence)))
    st.subheader("What we are working on", anchor=False)
    st.markdown(f"{_bullets(statements.WORKING_ON)}\n\n{statements.NEEDS_DATA}")


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
