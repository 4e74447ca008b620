"""Where it fails: eight reasons. Every figure and comparison in their sentences is computed."""

from dataclasses import dataclass, replace

from candidscan.bench.cards.evidence.estimates import Chart, Estimate, Interval
from candidscan.bench.cards.evidence.experiments import OVERLAP, stored_estimate
from candidscan.bench.cards.evidence.headline import tier_chart
from candidscan.bench.cards.evidence.stored import WRONG, Evidence
from candidscan.bench.running.stress_curves import RIGHT
from candidscan.bench.stored_results import APART, BLANKED, COMMONEST, GAP, INTACT, MIXED, TYPE
from candidscan.inference.analysis import Verdict
from candidscan.models.tier import Tier

MIDDLE_STRENGTH = 3


@dataclass(frozen=True)
class Reason:
    title: str
    why: str
    finding: str
    """Ends the sentence. It names the `one` figure, its `relation`, and the `other`."""
    chart: Chart
    compared: tuple[int, int]
    """The chart's rows that hold those two figures."""
    detail: str
    metrics: tuple[str, ...] = ()
    experiments: tuple[str, ...] = ()
    shows_confidence: bool = False
    gap: Interval | None = None
    """The stored difference of the two, where they are paired."""

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")

    @property
    def sentence(self) -> str:
        """As Markdown."""
        one, other = (self.chart.rows[index] for index in self.compared)
        if one.interval is None or other.interval is None:
            lacking = other if one.interval else one
            return f"{self.why}; for the model in use, this is {lacking.value_words}."
        relation = (self.gap or one.interval.minus(other.interval)).relation
        figures = {"one": f"**{one.value_words}**", "other": f"**{other.value_words}**"}
        return f"{self.why}: {self.finding.format(relation=relation, **figures)}."


def reasons(evidence: Evidence) -> tuple[Reason, ...]:
    card = evidence.estimate

    def stored(label: str, experiment: str, tier: str = "", **where: object) -> Estimate:
        table = evidence.table(experiment)
        rows = () if table is None else table[table[list(where)].eq(where).all(axis=1)].itertuples()
        return next((stored_estimate(x, label, tier, unit="slices") for x in rows), Estimate(label))

    def typed(label: str, given: str) -> Estimate:
        return stored(label, "shortcuts", Tier.DEVELOPMENT, measure=TYPE, given=given)

    def damaged(label: str, damage: str, level: int = MIDDLE_STRENGTH) -> Estimate:
        return stored(label, "stress", Tier.DEVELOPMENT, measure=RIGHT, damage=damage, level=level)

    def split(label: str, split: str) -> Estimate:
        return stored(label, "leakage", dataset="cheng", labels="outlines", split=split)

    clean = damaged("clean slices", "noise", 0)
    unwarned = [
        *map(Estimate.of, evidence.metrics("patients_wrong_in_scope", "external_wrong_in_scope")),
        evidence.at_site(evidence.cards[0], Verdict.IN_SCOPE, WRONG),
    ]
    return (
        Reason(
            "Familiar images",
            "A model can learn the look of its training pictures instead of the disease",
            "with the tumour painted out, ours still names its type in {one} of slices, "
            "{relation} the {other} from guessing",
            Chart("Right tumour type", [
                typed("whole slice", INTACT), typed("tumour painted out", BLANKED),
                typed("always guessing the commonest", COMMONEST),
            ]),
            (1, 2),
            "Development patients come from the same few collections as the training patients.",
            experiments=("shortcuts", "transfer"),
        ),
        Reason(
            "Scanners",
            "Another scanner changes how the same tumour looks",
            "with moderate simulated noise, {one} of answers are right, {relation} the {other} "
            "on the clean slices",
            Chart("Right answers", [
                clean, damaged("moderate noise", "noise"), damaged("moderate blur", "blur"),
            ]),
            (1, 0),
            "The same patients were never measured on two real scanners. The nearest match is "
            "below: whole FLAIR series of gliomas from two countries, whose patients differ too.",
            tuple(
                f"{population}_flair_{measure}"
                for measure in ("dice_3d", "false_lesions") for population in ("lgg", "africa")
            ),
            ("ablation",),
        ),
        Reason(
            "Sequences and protocols",
            "A tumour that is clear on one kind of MRI can be faint on another",
            "on plain T1 the model marks {one} of glioma slices, {relation} the {other} on FLAIR",
            Chart("Slices of lower-grade glioma marked", [
                card("lgg_flair_sensitivity", "FLAIR"), card("lgg_t1c_sensitivity", "contrast T1"),
                card("lgg_t1_sensitivity", "plain T1"),
            ]),
            (2, 0),
            "The model must first recognize the sequence. The dose and timing of the contrast "
            "agent were not measured.",
            tuple(f"{each}_sequence_accuracy" for each in ("familiar", "africa", "baghdad")),
            ("fusion", "location"),
        ),
        Reason(
            "Screenshots and photos",
            "A photo of a screen adds glare, tilt and blur",
            "on simulated phone photos, {one} of answers are right, {relation} the {other} on the "
            "clean slices",
            Chart("Right answers", [
                clean, damaged("with lettering and arrows", "overlays"),
                damaged("phone photo of a screen", "phone photo"),
            ]),
            (2, 0),
            "The chart shows the middle of five strengths. Real photos of a screen or a film were "
            "not measured.",
            ("familiar_brain_refused", "web_brain_refused", "familiar_cautioned", "web_cautioned"),
            ("stress",),
        ),
        Reason(
            "Patients and case mix",
            "A clinic sees diseases that training never did",
            "the model gives a wrong name to {one} of marked tumours of an unseen kind, "
            "{relation} the {other} for rare kinds that it has seen",
            Chart("Rare tumours given the name of a common one", [
                card("feltrin_other_kinds_named", "kinds seen in training"),
                card("unseen_kinds_other_kinds_named", "kinds never seen"),
            ]),
            (1, 0),
            "Small tumours, children, treated tumours and whole studies of old people were not "
            "measured, or on too few patients. The rare tumours' pictures name no patients, so "
            "those that look alike count as one. Each picture from the web counts as a patient.",
            tuple(f"{x}_false_alarms" for x in ("ixi_sharp", "cyprus", "baghdad", "web")),
            ("diseases", "subgroups"),
        ),
        Reason(
            "One slice against a study",
            "Each slice of a study is another chance of a false mark",
            "the model marks {one} of whole tumour-free studies, {relation} the {other} of single "
            "slices with multiple sclerosis",
            Chart("Tumour-free scans marked", [
                card("cyprus_false_alarms", "single slices"),
                card("free_studies_marked", "whole studies"),
            ]),
            (1, 0),
            "The chart's two rows are of different people. Published figures often come from "
            "slices picked to show a tumour. Whole series of meningioma or pituitary tumour were "
            "not measured.",
            tuple(f"{x}_any_false_lesion" for x in ("lgg_flair", "africa_flair", "africa_t1c")),
        ),
        Reason(
            "Confidence against probability",
            "A model can be sure and wrong",
            "on scans from elsewhere, {one} of answers without a warning are wrong, {relation} "
            "the {other} at familiar hospitals",
            replace(tier_chart("Wrong answers without a warning", unwarned), note=""),
            (1, 0),
            "A raw score is not a probability. Calibration repairs that only for scans like those "
            "it was fitted on, so a type's probability is given only on contrast T1 in scope.",
            tuple(
                f"{population}_{measure}"
                for measure in ("wrong_caution", "risk_auroc", "risk_ece")
                for population in ("patients", "external")
            ),
            shows_confidence=True,
        ),
        Reason(
            "Evaluation design",
            "A careless test flatters a model",
            "a small trial network scores {one} when a patient is in both training and test, "
            "{relation} its {other} with patients kept apart",
            Chart(OVERLAP, [split("patients in both", MIXED), split("patients apart", APART)]),
            (0, 1),
            "Our cards keep patients apart wherever a source identifies them. The sentence rests "
            "on the paired difference, which is surer than either figure.",
            experiments=("leakage",),
            gap=split("", GAP).interval,
        ),
    )  # fmt: skip


def learned(evidence: Evidence) -> str:
    """Return what stands in for real uploads, as Markdown."""
    refused, volume = (
        evidence.estimate(key, "") for key in ("web_brain_refused", "africa_t1c_volume_error")
    )
    sentences = {
        "Of pictures from the web, the input check refused {}.": refused,
        "On contrast T1 from Nigeria, an outline's volume was off by {} on average.": volume,
    }
    measured = (
        sentence.format(f"**{each.value_words}** ({each.range_words})")
        for sentence, each in sentences.items()
        if each.interval
    )
    return " ".join(["The developers have studied no upload from a clinic.", *measured])
