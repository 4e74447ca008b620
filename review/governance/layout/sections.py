"""The governance report's tables as text, which the PDF, the page and the terminal each lay out."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.diagnoses.concordance import APART
from candidscan.review.governance.figures.accuracy import (
    ConcordanceFigures,
    FieldAccuracy,
    FieldFigures,
    SourceConcordance,
)
from candidscan.review.governance.figures.limits import OF_RECEIVED_ONLY, Status
from candidscan.review.governance.figures.turnaround import Seconds
from candidscan.review.governance.governance_report import GovernanceReport
from candidscan.review.governance.layout.summary import duration, factor_words, pattern_words
from candidscan.review.statistics.arrivals import Population
from candidscan.review.statistics.intervals import Share
from candidscan.service.vocabulary import Source

HIDDEN = "\N{EN DASH}"
LEGEND = (
    f"Brackets hold 95% intervals. A dash stands for a group of under {FEWEST_PATIENTS}, or for "
    "one that is hidden so that such a group cannot be worked out."
)
TURNAROUND, SCANNERS, FIELD = "Turnaround", "Scanners", "Field accuracy, from the blind audit"
Row = tuple[str, ...]


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    columns: Row = ()
    rows: list[Row] = field(default_factory=list)


def limits_section(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (
            each.subject + (" *" if each.set_after_start else ""),
            each.wanted,
            _cell(each.measured),
            each.status.capitalize(),
        )
        for each in governance.limits
    ]
    note = "An admin sets them under Admin, Governance. CandidScan proposes none."
    if rows:
        note = "A limit is met or missed only if the whole 95% interval says so."
    if any(each.status is Status.TOO_FEW and each.measured for each in governance.limits):
        note += " Where the interval spans the limit, more cases are needed."
    if governance.model:
        note += " Those on failures, refusals and turnaround apply to the served answers only."
    is_manual = governance.population is Population.UPLOADS
    if is_manual and any(each.name in OF_RECEIVED_ONLY for each in governance.limits):
        note += " Failures and turnaround are measured only on studies from a PACS."
    if any(each.set_after_start for each in governance.limits):
        note += " * Set or changed after the period began, when results could already be seen."
    return Section("Acceptance limits", note, ("Figure", "Limit", "Measured", "Result"), rows)


def sections(governance: GovernanceReport) -> list[Section]:
    """Return every table but the limits. An empty one is left out, since the summary says why."""
    every = (
        _studies(governance),
        _uploads(governance),
        _reasons(governance),
        _turnaround(governance),
        _findings(governance),
        _scanners(governance),
        _drift(governance),
        _reports(governance),
        _field(governance),
        *(_concordance(governance, source) for source in Source),
        _patterns(governance),
        _changes(governance),
        _models(governance),
    )
    return [section for section in every if section.rows]


def concordance_title(source: Source) -> str:
    return f"Concordance with {source} diagnoses"


def figure_rows(
    of: FieldAccuracy | SourceConcordance,
) -> Iterator[tuple[str, FieldFigures | ConcordanceFigures]]:
    """Yield the overall figures, then each group's. A factor needs two groups and a figure."""
    yield "All", of.overall
    by: Mapping[str, Mapping[str, FieldFigures | ConcordanceFigures]] = of.by
    for factor, groups in by.items():
        if len(groups) > 1 and any(map(main_share, groups.values())):
            yield from ((f"{factor_words(factor)}: {name}", own) for name, own in groups.items())


def main_share(of: FieldFigures | ConcordanceFigures) -> Share | None:
    """Return the error in the audit, or the agreement with diagnoses."""
    return of.error if isinstance(of, FieldFigures) else of.agreement


def _cell(value: Share | float | None) -> str:
    if value is None:
        return HIDDEN
    if isinstance(value, Share):
        return str(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:.1%}"


def _studies(governance: GovernanceReport) -> Section:
    of = governance.studies
    counts = (of.received, of.analysed, of.refused, of.skipped, of.failed, of.waiting)
    return Section(
        "Studies",
        "Each counts once, on the day of its first image, with what has become of it by now.",
        ("Received", "Analysed", "Of those, refused", "Skipped", "Failed", "Waiting"),
        [tuple(map(_cell, counts))] if of.received else [],
    )


def _uploads(governance: GovernanceReport) -> Section:
    of = governance.uploads
    return Section(
        "Manual uploads",
        "Each case counts by its latest result, also after it is deleted.",
        ("Cases", "Series", "Cases refused", "Cases deleted since"),
        [tuple(map(_cell, astuple(of)))] if of.cases else [],
    )


def _reports(governance: GovernanceReport) -> Section:
    counts = {governance.population: governance.reports}
    if governance.uploads_apart:
        counts[Population.UPLOADS] = governance.uploads_apart.reports
    return Section(
        "Reports of incorrect answers",
        "On the period's cases, without withdrawn reports and those made from imported diagnoses. "
        "People report what they notice, so these are not error rates.",
        ("On", "Filed", "Confirmed", "Dismissed", "Disputed", "Waiting", "Deleted undecided"),
        [(on.capitalize(), *map(_cell, astuple(of))) for on, of in counts.items() if of.filed],
    )


def _reasons(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (outcome.capitalize(), reason, f"under {FEWEST_PATIENTS}" if n is None else f"{n:,}")
        for outcome, reasons in governance.reasons.items()
        for reason, n in reasons.items()
    ]
    note = "A study can have several reasons."
    return Section("Why studies gave no answer", note, ("Outcome", "Reason", "Studies"), rows)


def _turnaround(governance: GovernanceReport) -> Section:
    def words(of: Seconds) -> str:
        low, high = (end if end is None else duration(end) for end in (of.low, of.high))
        return f"{duration(of.value)} ({low or 0} {f'to {high}' if high else 'or more'})"

    ends = {
        "Result": governance.turnaround.to_result,
        "Delivery": governance.turnaround.to_delivery,
    }
    return Section(
        TURNAROUND,
        "It includes the quiet period, in which more images are awaited. Studies that failed or "
        "still wait have no time here; the limit on turnaround counts them as late.",
        ("From last image to", "Studies", "Median", "90th percentile"),
        [
            (end, _cell(of.studies), words(of.median), words(of.percentile_90))
            for end, of in ends.items()
            if of
        ],
    )


def _findings(governance: GovernanceReport) -> Section:
    found = governance.findings
    counts = {"No lesion marked": found.not_marked, "Lesion marked": found.marked}
    for label, count in found.by_label.items():
        counts[f"Marked, {'no type named' if label == 'tumour' else label}"] = count
    rows: list[Row] = [(name, _cell(count)) for name, count in counts.items()]
    note = f"The model's answers, which are not diagnoses. Marked: {found.marked_share}."
    return Section("Findings", note, ("Answer", "Studies"), rows if found.marked_share else [])


def _scanners(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (
            each.name,
            _cell(each.studies),
            *(
                governance.period.time_words(at) if at else HIDDEN
                for at in (each.first_study, each.last_study)
            ),
            _cell(each.refused_share),
            _cell(each.marked_share),
        )
        for each in governance.scanners
    ]
    note = "Of the analysed studies. The code in a name tells two of a kind apart."
    refused = "No answer" if governance.model else "Refused"
    return Section(SCANNERS, note, ("Scanner", "Studies", "First", "Last", refused, "Marked"), rows)


def _drift(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (
            f"{factor_words(each.measure)}: {each.value.replace('_', ' ')}",
            each.against.capitalize(),
            governance.period.time_words(each.at),
            "Rose" if each.rose else "Fell",
            _cell(each.share_before),
            _cell(each.share_after),
        )
        for each in governance.drift.shifts
    ]
    note = (
        "For each measure, the value that changed most surely. Drift says that the studies "
        "changed, and not that answers got worse."
    )
    return Section(
        "Drift", note, ("Share of", "Against", "From", "Change", "Before", "After"), rows
    )


def _figures(
    of: FieldAccuracy | SourceConcordance, apart: FieldAccuracy | SourceConcordance | None
) -> list[Row]:
    named = list(figure_rows(of))
    if apart and main_share(apart.overall):
        named.append(("Manual uploads, apart", apart.overall))
    rows: list[Row] = [(name, *map(_cell, vars(figures).values())) for name, figures in named]
    return rows if any(main_share(figures) for _, figures in named) else []


def _field(governance: GovernanceReport) -> Section:
    field, apart = governance.field_accuracy, governance.uploads_apart
    return Section(
        FIELD,
        f"Of {field.answers:,} answers about {governance.population}. An answer is "
        f"wrong if its finding is, or its type. Reads still owed: {field.reads_owed:,}.",
        ("Group", "Cases read", "Wrong answers", "Sensitivity", "Specificity"),
        _figures(field, apart.field_accuracy if apart else None),
    )


def _concordance(governance: GovernanceReport, source: Source) -> Section:
    of, apart = governance.concordance[source], governance.uploads_apart
    refused = f"under {FEWEST_PATIENTS}" if of.refused is None else f"{of.refused:,}"
    types = (
        f" Where both name a type, {of.type_agreement} agree on it." if of.type_agreement else ""
    )
    return Section(
        concordance_title(source),
        f"Whole studies, on whether there is a tumour.{types} Diagnosed cases without an "
        f"answer count in no share: {refused}. {APART}",
        ("Group", "Cases", "Agreement", "Sensitivity", "Specificity"),
        _figures(of, apart.concordance[source] if apart else None),
    )


def _patterns(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (
            what.capitalize(),
            pattern_words(each),
            _cell(each.rate),
            _cell(each.rest),
        )
        for what, search in governance.patterns.items()
        for each in search.found
    ]
    note = "Groups overlap, so one cause can make several stand out. These are not error rates."
    return Section(
        "Patterns", note, ("More often", "In", "Share of its cases", "Of the rest"), rows
    )


def _changes(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (governance.period.time_words(each.at), each.kind.capitalize(), each.words)
        for each in governance.changes
    ]
    note = "A model is dated by its first answer, and a setting by when it was saved."
    return Section("Changes of model, mode and limits", note, ("When", "Of", "What"), rows)


def _models(governance: GovernanceReport) -> Section:
    rows: list[Row] = [
        (
            each.name,
            each.weights_sha256 or HIDDEN,
            *map(governance.period.time_words, (each.first_used, each.last_used)),
        )
        for each in governance.models
    ]
    note = f"Those that took part in the period's answers. Made by version {governance.version}."
    return Section(
        "Models", note, ("Model", "SHA-256 of its weights", "First used", "Last used"), rows
    )
