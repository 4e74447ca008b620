"""An import and its concordance in words, for the Admin page and the terminal alike."""

from itertools import groupby

from candidscan.review.diagnoses.concordance import Concordance, Tally
from candidscan.review.diagnoses.importing import Summary
from candidscan.service.vocabulary import Source

SOURCES = {Source.STATED: "Stated diagnoses", Source.EXTRACTED: "Extracted from reports"}
MEASURES = {
    "finding": "Same finding",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "type_agreement": "Same type",
}


def summary_lines(summary: Summary) -> list[str]:
    """Without the rows that were left out."""
    left_out = sum(map(len, summary.left_out.values()))
    lines = [
        f"Rows: {summary.rows:,}. Used: {summary.rows - left_out:,}. Left out: {left_out:,}.",
        f"Cases: {summary.new:,} new, {summary.corrected:,} corrected, {summary.unchanged:,} "
        f"unchanged ({summary.stated:,} stated, {summary.extracted:,} extracted from a report).",
    ]
    if summary.zeros_restored:
        lines.append(f"Rows that fit once leading zeros were put back: {summary.zeros_restored:,}.")
    if summary.dry_run:
        return [*lines, "Nothing is stored yet."]
    return [
        *lines,
        f"Disagreements sent to review: {summary.sent_to_review:,}. "
        f"Waiting for their blind read first: {summary.awaiting_audit:,}.",
    ]


def row_ranges(rows: list[int]) -> str:
    """Sorted numbers, as in "2-5, 9"."""
    runs = (list(run) for _, run in groupby(enumerate(rows), lambda each: each[1] - each[0]))
    return ", ".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs)


def concordance_words(concordance: Concordance) -> dict[str, str]:
    """Each figure by its name."""
    return {
        "Cases": f"{concordance.cases:,}",
        "No answer, and in no figure": f"{concordance.refused:,}, of which "
        f"{concordance.refused_tumours:,} with a tumour",
        **{words: _tally_words(getattr(concordance, name)) for name, words in MEASURES.items()},
        "Disagreements": f"{concordance.disagreements:,}",
    }


def _tally_words(tally: Tally) -> str:
    return f"{tally.agreeing:,} of {tally.cases:,}: {tally.share or 'too few to tell'}"
