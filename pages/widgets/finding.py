"""The answer about a study or one of its series, as a clinician and a reviewer both see it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.inference.analysis import Analysis, Verdict
from candidscan.inference.caveats import GENERAL
from candidscan.inference.presentation import Presentation
from candidscan.inference.wording import overlap_words, score_lines
from candidscan.pages.site import Site
from candidscan.pages.transparency.field import public_field
from candidscan.pages.widgets.fitting_figure import fitting_figure
from candidscan.pages.widgets.markup import escaped, show_template
from candidscan.pages.widgets.metric_card import MetricCard

FIRST_REASONS = 2
"""More reasons than these would push "Report Incorrect" off a laptop's screen."""
BADGES = {
    Verdict.IN_SCOPE: ":blue-badge[In scope]",
    Verdict.CAUTION: ":orange-badge[Caution]",
    Verdict.REFUSED: ":red-badge[Refused]",
}


def result_columns() -> tuple[DeltaGenerator, DeltaGenerator]:
    """Return the places of the scan and of the answer, which `app.css` fits to a laptop."""
    picture, answer = st.columns([57, 43])
    return picture, answer.container(key="answer", gap="xsmall")


def at_this_site(site: Site, words: Presentation) -> Presentation:
    """Word the risks at the site's own share of tumours, once its blind audit gives one."""
    model = words.main_analyses[0].models[-1].short_name
    return replace(words, prevalence=public_field(site).prevalence(model))


def show_finding(site: Site, words: Presentation) -> None:
    """Show the whole answer, for a page that puts nothing between its parts."""
    with st.container(gap="xsmall"):
        show_glance(site, words)
        show_caveats(words)
        show_evidence(site, {words.name_of(index): words.series[index] for index in words.main})


def show_glance(site: Site, words: Presentation) -> None:
    """Show what is read first: the finding, its lesions, how far to trust it, and one figure."""
    words = at_this_site(site, words)
    st.subheader(escaped(words.headline), anchor=False)
    if words.lesions.rows:
        show_template("lesions", table=words.lesions, is_doubtful=False)
    if words.verdict is Verdict.REFUSED:
        st.error(escaped(" ".join(words.reasons)), icon=":material/block:")
        return
    text = f"{escaped(words.trust)}\n{_bullets(words.reasons[:FIRST_REASONS])}"
    if words.verdict is Verdict.IN_SCOPE:
        st.info(f"**In scope.** {text}", icon=":material/info:")
    else:
        st.warning(f"**Caution.** {text}", icon=":material/warning:")
    if words.doubtful.rows:
        show_template("lesions", table=words.doubtful, is_doubtful=True)
    if words.answer.finding is not None:
        analysis = words.main_analyses[0]
        card = analysis.card_among(site.analyses.cards_of(analysis))
        st.markdown(escaped(fitting_figure(card, analysis)))


def show_caveats(words: Presentation) -> None:
    """Show the reasons that the glance had no room for, and then the caveats."""
    later = [] if words.verdict is Verdict.REFUSED else words.reasons[FIRST_REASONS:]
    if own := [note for note in (*later, *words.caveats) if note not in GENERAL]:
        st.markdown(f"**Caveats for this scan**\n{_bullets(own)}")
    if general := [note for note in words.caveats if note in GENERAL]:
        st.markdown(f"**For every such result**\n{_bullets(general)}")


def show_evidence(site: Site, series: Mapping[str, Analysis]) -> None:
    """Offer the metric card, the scores and the models of each of these series, by its name."""
    with st.expander("Metric card and scores", icon=":material/monitoring:"):
        places = st.tabs(list(series)) if len(series) > 1 else [st.container(gap="xsmall")]
        for place, analysis in zip(places, series.values(), strict=True):
            with place:
                card = MetricCard.of(analysis, site.analyses.cards_of(analysis), public_field(site))
                show_template("metric_card", card=card)
                st.caption("  \n".join(map(escaped, _small_print(site, analysis))))


def _small_print(site: Site, analysis: Analysis) -> list[str]:
    retired, dice = site.analyses.retired(analysis), analysis.expected_dice
    names = (used.short_name for used in reversed(analysis.models))
    marked = (name + (" (no longer in use)" if name in retired else "") for name in names)
    overlap = [] if dice is None else [overlap_words(dice)]
    return [*overlap, *score_lines(analysis), f"Answered by {' and '.join(marked)}."]


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)
