"""The versions of a case's result: what each said, when, and why it was made."""

import streamlit as st

from candidscan.inference.analysis import Verdict
from candidscan.inference.fusion.answer import StudyAnswer
from candidscan.inference.presentation import volume_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import BADGES
from candidscan.pages.widgets.plain_text import escaped
from candidscan.pages.widgets.review_words import time_words
from candidscan.service.storage.tables import Cause, StoredResult

CAUSES = {
    Cause.FIRST: "The first analysis",
    Cause.CORRECTION: "After a correction",
    Cause.LATE_SERIES: "After more images arrived",
    Cause.NEW_MODEL: "Analysed again with newer models",
    Cause.UPGRADE: "Built at an upgrade, from analyses that were stored before",
    Cause.RESTORED_SCAN: "After a damaged scan was restored",
}


def show_versions(site: Site, served: StoredResult) -> None:
    """Show nothing while the case has only one version."""
    if served.version == 1:
        return
    earlier = f"{served.version - 1} earlier version{'s' * (served.version > 2)}"
    label = f"Version {served.version} of this case's result, with {earlier}"
    with st.expander(label, icon=":material/history:", key=f"versions-{served.case_id}"):
        for result in reversed(site.results.of_case(served.case_id)):
            name = f"Version {result.version}" + " (current)" * (result.id == served.id)
            said = f"{escaped(result.headline)} {BADGES[Verdict(result.verdict)]}"
            facts = [
                *lesion_summary(result.answer),
                f"{CAUSES[Cause(result.cause)]}, on {time_words(result.created_at)}.",
                f"Answered by {result.model}.",
            ]
            with st.container(gap=None):
                st.markdown(f"**{name}:** {said}")
                st.caption(escaped(" ".join(facts)))


def lesion_summary(answer: StudyAnswer) -> list[str]:
    """Return one sentence with the number of lesions and their volumes, or none without any."""
    count, volumes = len(answer.lesions), answer.volumes_ml
    sizes = [f"{name} {volume_words(volume_ml)}" for name, volume_ml in volumes if volume_ml]
    return [", ".join([f"{count} lesion{'s' * (count > 1)}", *sizes]) + "."] if count else []
