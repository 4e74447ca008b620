"""The governance report's first page: what happened, in plain words."""

from collections import Counter
from dataclasses import asdict

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.governance.figures.chosen_model import ChosenModel
from candidscan.review.governance.figures.history import Mode
from candidscan.review.governance.figures.limits import Status
from candidscan.review.governance.figures.patterns import Pattern
from candidscan.review.governance.governance_report import GovernanceReport
from candidscan.review.statistics.arrivals import Population
from candidscan.review.statistics.drift import MEASURES, Against, Shift
from candidscan.review.statistics.intervals import Share
from candidscan.review.statistics.models import WITHOUT_NONE
from candidscan.review.statistics.period import Period
from candidscan.service.vocabulary import UNKNOWN, Factor

SIMULATED = "Simulated site. Its studies were made up or replayed, and say nothing of any hospital."
NAMES = MEASURES | {"cluster": "Look", "lesion_size": "Size of the marked lesion"}


def title(governance: GovernanceReport) -> str:
    return (
        f"Governance report on {governance.model.name}" if governance.model else "Governance report"
    )


def headline(governance: GovernanceReport) -> str:
    """Say how the site did against its own limits."""
    if not governance.limits:
        return f"This site has set no acceptance limits{' on accuracy' * bool(governance.model)}"
    counts = Counter(each.status for each in governance.limits)
    parts = [f"{counts[status]} {status}" for status in Status if counts[status]]
    return f"{counted(len(governance.limits), 'acceptance limit')}: {', '.join(parts)}"


def summary(governance: GovernanceReport) -> dict[str, str]:
    """Return a short paragraph for each topic."""
    topics, chosen = {"Studies": _studies(governance)}, governance.model
    topics |= {"Model": _chosen(chosen)} if chosen else {"Mode": _mode(governance)}
    if governance.studies.analysed:
        topics |= {} if chosen else {"Turnaround": _turnaround(governance)}
        topics |= {"Findings": _findings(governance)}
    if governance.studies.analysed or governance.uploads.cases:
        topics |= {"Reports": _reports(governance)}
        topics |= {"Blind audit": _audit(governance), "Concordance": _concordance(governance)}
        topics |= {"Patterns": _patterns(governance), "Drift": _drift(governance)}
        topics |= {} if chosen else {"Models": _models(governance)}
    return topics


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def factor_words(factor: str) -> str:
    return NAMES.get(factor, factor.replace("_", " ").capitalize())


def value_words(factor: str, value: str) -> str:
    """Name a group, as in: scanner “GE Signa 1.5 T (0c3e)”."""
    if factor == Factor.CLUSTER and value != UNKNOWN:
        return f"the similar images of “{value}”"
    return f"{factor_words(factor).lower()} “{value.replace('_', ' ')}”"


def pattern_words(pattern: Pattern) -> str:
    """Name a pattern by its group, after the name that an admin gave it."""
    group = value_words(pattern.factor, pattern.value)
    return f"{pattern.name} ({group})" if pattern.name else group


def _studies(governance: GovernanceReport) -> str:
    of, uploads = governance.studies, governance.uploads
    lines = ["No study was received."]
    if of.received:
        waiting = f", {of.waiting:,} still waiting" if of.waiting else ""
        lines = [
            f"{counted(of.received, 'study', 'studies')} received: {of.analysed:,} analysed, "
            f"{of.skipped:,} skipped by the rules, {of.failed:,} failed{waiting}."
        ]
    if of.refused:
        lines.append(f"The input check (the gate) refused {of.refused:,} of those analysed.")
    if uploads.cases:
        apart = ", counted apart" if of.received else ""
        lines.append(f"People uploaded {counted(uploads.cases, 'case')} by hand{apart}.")
    if uploads.refused:
        lines.append(f"The input check (the gate) refused {uploads.refused:,} of the uploads.")
    if uploads.deleted:
        lines.append(f"Uploads that were deleted since, and still count: {uploads.deleted:,}.")
    if governance.is_upgrading:
        lines.append("Cases from before the upgrade are still missing from the figures below.")
    if governance.population is Population.UPLOADS:
        lines.append("The figures below are of those uploads.")
    return " ".join(lines)


def _chosen(model: ChosenModel) -> str:
    words = f"The figures below are those of {model.name} alone. {model.studies}"
    return words if model.can_say_none else f"{words} {WITHOUT_NONE}"


def _mode(governance: GovernanceReport) -> str:
    mode = governance.mode
    was = {
        Mode.SILENT: "The site was silent: it analysed and counted, and sent nothing to the PACS.",
        Mode.SENDING: "The site was sending its results to the PACS.",
        Mode.BOTH: "The site was silent for a part of the period, and sending for the rest.",
    }[mode.in_period]
    if mode.delivered or mode.in_period is not Mode.SILENT:
        was += f" Results of {counted(mode.delivered, 'study', 'studies')} have been delivered."
    return was if mode.now is mode.in_period else f"{was} It is {mode.now} now."


def _turnaround(governance: GovernanceReport) -> str:
    waits = governance.turnaround.to_result
    if waits is None:
        return "Too few studies to tell."
    return (
        f"Half of the analysed studies had a result within {duration(waits.median.value)} of their "
        f"last image, and nine in ten within {duration(waits.percentile_90.value)}."
    )


def _findings(governance: GovernanceReport) -> str:
    found = governance.findings
    if found.marked is None or found.not_marked is None:
        return f"Not shown, since a group would have under {FEWEST_PATIENTS} studies."
    return (
        f"The model marked a lesion in {found.marked:,} of the {found.marked + found.not_marked:,} "
        "studies that it answered. An unmarked study is not known to be healthy."
    )


def _reports(governance: GovernanceReport) -> str:
    counts = asdict(governance.reports)
    filed = counts.pop("filed")
    if not filed:
        return "Nobody has reported an answer as incorrect."
    parts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n)
    words, model = f"People filed {counted(filed, 'report')}", governance.model
    if model is None:
        return f"{words}: {parts}. That is not an error rate."
    return (
        f"{words} on the served answers to these studies: {parts}. This model was wrong on "
        f"{model.reports_wrong:,} of the {model.reports_settled:,} reported studies that are "
        "settled. That is not an error rate."
    )


def _audit(governance: GovernanceReport) -> str:
    field = governance.field_accuracy
    owed = f" Reads still owed: {field.reads_owed:,}." if field.reads_owed else ""
    if field.overall.error is None:
        return f"Too few cases were read blind to tell how often the model is right here.{owed}"
    unfair = " That is too many for a fair sample, so no limit is judged by it."
    return (
        f"By blind reads of {field.overall.cases_read:,} cases, an estimated "
        f"{_plainly(field.overall.error)} of the answers were wrong.{owed}"
        + (unfair if field.is_overdue else "")
    )


def _concordance(governance: GovernanceReport) -> str:
    lines = [
        f"The model's finding agreed with {_plainly(of.overall.agreement)} of "
        f"{of.overall.cases:,} {source} diagnoses."
        for source, of in governance.concordance.items()
        if of.overall.agreement
    ]
    if not lines:
        return "Too few diagnoses were imported to tell."
    return " ".join([*lines, "Those cases are not a random sample, so this is not the accuracy."])


def _patterns(governance: GovernanceReport) -> str:
    searches = governance.patterns.values()
    if not any(each.groups_tested for each in searches):
        return "There are too few known errors or groups to compare."
    lines = []
    for evidence, search in governance.patterns.items():
        if names := list(map(pattern_words, search.found)):
            more = f", and {len(names) - 3} more" if names[3:] else ""
            lines.append(f"More {evidence} than elsewhere: {'; '.join(names[:3])}{more}.")
    return " ".join(lines) or "No group of cases went wrong clearly more often than the rest."


def _drift(governance: GovernanceReport) -> str:
    drift = governance.drift
    if not drift.shifts:
        return "Too few studies to tell." if drift.found is None else "No drift was found."
    first = min(drift.shifts, key=lambda shift: (shift.measure != "scanner", shift.q))
    others = dict.fromkeys(MEASURES[s.measure].lower() for s in drift.shifts if s is not first)
    others.pop(MEASURES[first.measure].lower(), None)
    also = f" These changed too: {', '.join(others)}." if others else ""
    words = shift_words(governance.period, first)
    return f"Drift was found. {words}{also} Accuracy may differ since then."


def shift_words(period: Period, shift: Shift) -> str:
    """Say in one sentence what changed, and when."""
    when = "Against the time before the period"
    if shift.against is Against.INSIDE:
        when = f"At about {period.time_words(shift.at)}"
    moved = "rose" if shift.rose else "fell"
    if shift.share_before is not None and shift.share_after is not None:
        moved += f" from {shift.share_before:.0%} to {shift.share_after:.0%}"
    return f"{when}, the share of {value_words(shift.measure, shift.value)} {moved}."


def _models(governance: GovernanceReport) -> str:
    replaced = (each.at for each in governance.changes if each.kind == "model")
    days = list(map(governance.period.day_words, replaced))
    if not days:
        return "No model was replaced in the period."
    return (
        f"A model was replaced on {', '.join(dict.fromkeys(days))}. Overall figures mix the old "
        "and the new."
    )


def _plainly(share: Share) -> str:
    return f"{share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})"
