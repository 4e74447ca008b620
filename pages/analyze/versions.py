"""The versions of a case's result: what each said, when, and why it was made."""

from collections.abc import Iterator

import streamlit as st

from candidscan.inference.analysis import Verdict
from candidscan.inference.fusion.answer import StudyAnswer
from candidscan.inference.presentation import volume_words
from candidscan.pages.analyze.corrections import SCALE, TICKS
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import BADGES
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.review_words import time_words
from candidscan.service.storage.tables import Cause, StoredAnalysis, StoredResult

CAUSES = {
    Cause.FIRST: "The first analysis",
    Cause.CORRECTION: "After a correction",
    Cause.LATE_SERIES: "After more images arrived",
    Cause.NEW_MODEL: "Analysed again with newer models",
    Cause.UPGRADE: "Built at an upgrade",
    Cause.RESTORED_SCAN: "After a damaged scan was restored",
}


def show_versions(site: Site, served: StoredResult) -> None:
    """Show nothing while the case has only one version."""
    if served.version == 1:
        return
    earlier = f"{served.version - 1} earlier version{'s' * (served.version > 2)}"
    label = f"Version {served.version} of this case's result, with {earlier}"
    with st.expander(label, icon=":material/history:", key=f"versions-{served.case_id}"):
        before: list[StoredAnalysis] = []
        lines = []
        for result in site.results.of_case(served.case_id):
            series = site.results.remaining_series(result)
            lines.append((result, describe(result, series, before)))
            before = series
        for result, words in reversed(lines):
            name = f"Version {result.version}" + " (current)" * (result.id == served.id)
            said = f"{escaped(result.headline)} {BADGES[Verdict(result.verdict)]}"
            with st.container(gap=None):
                st.markdown(f"**{name}:** {said}")
                st.caption(escaped(words))


def describe(
    result: StoredResult, series: list[StoredAnalysis], before: list[StoredAnalysis]
) -> str:
    """Say what a version found, when and why it was made, and how its `series` had changed."""
    sentences = [
        *_lesions(result.answer),
        f"{CAUSES[Cause(result.cause)]}, on {time_words(result.created_at)}.",
        *dict.fromkeys(_corrections(before, series)),
        f"Answered by {result.model}.",
    ]
    if result.cause == Cause.UPGRADE and series:
        sentences.append(f"Analysed on {time_words(max(each.created_at for each in series))}.")
    return " ".join(sentences)


def _corrections(before: list[StoredAnalysis], after: list[StoredAnalysis]) -> Iterator[str]:
    earlier = {stored.scan_id: stored.analysis for stored in before}
    for stored in after:
        new = stored.analysis
        old = earlier.get(stored.scan_id, new)
        if old.sequence is not new.sequence:
            yield f"The sequence {old.sequence} became {new.sequence}."
        for field, choice in TICKS.items():
            is_ticked = getattr(new.supplied, field)
            if is_ticked != getattr(old.supplied, field):
                yield f"“{choice.label}” was {'ticked' if is_ticked else 'unticked'}."
        if old.supplied.model_dump(include=SCALE) != new.supplied.model_dump(include=SCALE):
            yield "The scale or the plane was changed."


def _lesions(answer: StudyAnswer) -> list[str]:
    """Return one sentence with the number of lesions and their volumes, or none without any."""
    count, volumes = len(answer.lesions), answer.volumes_ml
    sizes = [f"{name} {volume_words(volume_ml)}" for name, volume_ml in volumes if volume_ml]
    return [", ".join([f"{count} lesion{'s' * (count > 1)}", *sizes]) + "."] if count else []
