"""The answer about a study or one of its series, as a clinician and a reviewer both see it."""

from collections.abc import Iterable

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.inference.analysis import Analysis, Verdict
from candidscan.inference.presentation import Presentation
from candidscan.inference.wording import score_lines
from candidscan.models.figures import verdict_error_brief
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped, show_template

BADGES = {
    Verdict.IN_SCOPE: ":blue-badge[In scope]",
    Verdict.CAUTION: ":orange-badge[Caution]",
    Verdict.REFUSED: ":red-badge[Refused]",
}


def result_columns() -> tuple[DeltaGenerator, DeltaGenerator]:
    """Return the places of the scan and of the answer, which `app.css` fits to a laptop."""
    picture, answer = st.columns([57, 43])
    return picture, answer.container(key="answer", gap="xsmall")


def show_finding(site: Site, words: Presentation) -> None:
    """Show the whole answer, for a page that puts nothing between its parts."""
    with st.container(gap="xsmall"):
        show_glance(site, words)
        show_caveats(words.caveats)
        show_small_print(site, words.main_analyses[0])


def show_glance(site: Site, words: Presentation) -> None:
    """Show what is read first: the finding, its lesions, and how far to trust it."""
    st.subheader(words.headline, anchor=False)
    if words.lesions.rows:
        show_template("lesions", table=words.lesions, is_doubtful=False)
    if words.verdict is Verdict.REFUSED:
        st.error(escaped(" ".join(words.reasons)), icon=":material/block:")
        return
    text = f"{escaped(' '.join(trust_lines(site, words)))}\n{_bullets(words.reasons)}"
    if words.verdict is Verdict.IN_SCOPE:
        st.info(f"**In scope.** {text}", icon=":material/info:")
    else:
        st.warning(f"**Caution.** {text}", icon=":material/warning:")
    if words.doubtful.rows:
        show_template("lesions", table=words.doubtful, is_doubtful=True)


def trust_lines(site: Site, words: Presentation) -> list[str]:
    """Say how reliable an answer is. For a model that gives no error risk, its card says that."""
    analysis = words.main_analyses[0]
    if analysis.error_risk is not None or analysis.unmeasured_on:
        return words.reliability
    card = analysis.card_among(site.analyses.cards_of(analysis))
    return [verdict_error_brief(card, analysis.verdict), *words.reliability]


def show_small_print(site: Site, analysis: Analysis) -> None:
    """Show a series' scores, and the models that gave them."""
    retired = site.analyses.retired(analysis)
    names = (used.short_name for used in reversed(analysis.models))
    marked = (name + (" (no longer in use)" if name in retired else "") for name in names)
    models = escaped(f"Answered by {' and '.join(marked)}.")
    st.caption("  \n".join([*score_lines(analysis), models]))


def show_caveats(notes: list[str]) -> None:
    if notes:
        st.markdown(f"**Caveats for this scan**\n{_bullets(notes)}")


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)
