"""A summary to read in a minute, with the detail in tabs below it."""

from collections.abc import Iterable

import streamlit as st

from candidscan.bench.cards.evidence import headline, statements
from candidscan.bench.cards.evidence.stored import TITLES, Evidence, figure_words
from candidscan.models.card import Metric
from candidscan.models.figures import mark_meaning_words, population_words
from candidscan.models.tier import Tier
from candidscan.pages.site import Site
from candidscan.pages.transparency.cards import FIELD_CELL, TIER_COLUMNS, show_cards
from candidscan.pages.transparency.charts import show_charts
from candidscan.pages.transparency.field import public_field, show_field
from candidscan.pages.transparency.files import show_files
from candidscan.pages.widgets.markup import escaped
from candidscan.review.field_accuracy.accuracy import PublishedField

SEVERAL_MODELS = "An added model serves here, and whole studies were not measured with it."
TIERS = (
    "**Development:** unseen patients of the training sources, a best case. **External:** sources "
    "that nothing was trained or tuned on. **Field:** this site's reviewed uploads. Brackets hold "
    "95% intervals. The tiers differ in their patients too, so a gap has no single cause."
)


def transparency_page(site: Site) -> None:
    added = {sequence: model.card for sequence, model in site.pipeline.added().items()}
    evidence = Evidence(site.pipeline.bundles, serving=added)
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
    rows = headline.study_rows(evidence)
    groups = (row.verdict and field.group(serving, row.verdict) for row in rows)
    cells = [str(accuracy.error) if accuracy else FIELD_CELL for accuracy in groups]
    st.table(_columns(rows) | {TIER_COLUMNS[-1]: cells}, hide_index=True, border="horizontal")
    is_measured = any(row.metrics for row in rows)
    st.markdown(mark_meaning_words(evidence.cards[0]) if is_measured else SEVERAL_MODELS)
    st.caption(TIERS)
    by_sequence = headline.sequence_rows(evidence)
    titles = [TITLES.get(sequence, str(sequence)) for sequence in by_sequence]
    for tab, (sequence, own) in zip(st.tabs(titles), by_sequence.items(), strict=True):
        if added := evidence.serving.get(sequence):
            tab.info(
                f"The added model {escaped(added.name)} reads {sequence}. These are its figures."
            )
        tab.table(_columns(own), hide_index=True, border="horizontal")


def _columns(rows: list[headline.HeadlineRow]) -> dict[str, list[str]]:
    tiers = zip(TIER_COLUMNS[1:], Tier, strict=False)
    cells = {name: [_cell(row.of_tier(tier)) for row in rows] for name, tier in tiers}
    return {TIER_COLUMNS[0]: [row.name for row in rows]} | cells


def _cell(metrics: list[Metric]) -> str:
    lines = (f"{figure_words(m)} :small[on {escaped(population_words(m))}]" for m in metrics)
    return "  \n".join(lines) or FIELD_CELL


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
