"""Where it fails: eight reasons. Every figure and comparison in their sentences is computed."""

from dataclasses import dataclass, replace

from candidscan.bench.cards.evidence.estimates import Chart, Estimate, Interval
from candidscan.bench.cards.evidence.experiments import OVERLAP, stored_estimate
from candidscan.bench.cards.evidence.stored import MARKED, WRONG, Evidence
from candidscan.bench.running.stress_curves import RIGHT
from candidscan.bench.stored_results import APART, BLANKED, COMMONEST, GAP, INTACT, MIXED, TYPE
from candidscan.inference.analysis import Verdict
from candidscan.models.tier import Tier

MIDDLE_STRENGTH = 3
ANSWERED_RIGHTLY = "Slices given the right answer"


@dataclass(frozen=True)
class Reason:
    title: str
    why: str
    finding: str
    """Ends the sentence. It names the `one` figure ", against" the `other`, and ranks neither."""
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
        if one.interval is None:
            if one.patients:
                return f"{self.why}; too few patients were tested to tell."
            return f"{self.why}; for the model in use, this was not measured."
        words = self.finding.format(one=f"**{one.value_words}**", other=f"**{other.value_words}**")
        if other.interval is None:
            words = words.partition(", against")[0]
        elif (self.gap or one.interval.minus(other.interval)).may_be_chance:
            words += ", though that gap may be chance"
        return f"{self.why}: {words}."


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
    unwarned_here = evidence.at_site(evidence.cards[0], Verdict.IN_SCOPE, WRONG)
    return (
        Reason(
            "Familiar images",
            "A model can go by a picture's look instead of the disease",
            "with the tumour painted out, ours names its type in {one} of slices, against {other} "
            "by guessing",
            Chart("Right tumour type", [
                typed("whole slice", INTACT), typed("tumour painted out", BLANKED),
                typed("always guessing the commonest", COMMONEST),
            ]),
            (1, 2),
            "The development figures are a best case, because their patients come from the same "
            "few collections as the training patients.",
            experiments=("shortcuts", "transfer"),
        ),
        Reason(
            "Scanners",
            "Scanners differ in noise and sharpness",
            "with simulated noise the model gets {one} of slices right, against {other} without",
            Chart(ANSWERED_RIGHTLY, [
                clean, damaged("moderate noise", "noise"), damaged("moderate blur", "blur"),
            ]),
            (1, 0),
            "A refused slice does not count as right. We never tested the same patients on two "
            "real scanners. The nearest test compares gliomas from two countries, and there the "
            "patients differ too.",
            tuple(
                f"{population}_flair_{measure}"
                for measure in ("dice_3d", "false_lesions") for population in ("lgg", "africa")
            ),
            ("ablation",),
        ),
        Reason(
            "Sequences and protocols",
            "A tumour that is clear on one kind of MRI can be faint on another",
            "the model marks {one} of glioma slices on plain T1, against {other} on FLAIR",
            Chart("Slices of lower-grade glioma marked", [
                card("lgg_flair_sensitivity", "FLAIR"), card("lgg_t1c_sensitivity", "contrast T1"),
                card("lgg_t1_sensitivity", "plain T1"),
            ]),
            (2, 0),
            "A sequence is one kind of MRI picture, and the input check must first recognize it. "
            "The effect of the contrast agent's dose and timing was not measured.",
            tuple(f"{each}_sequence_accuracy" for each in ("familiar", "africa", "baghdad")),
            ("fusion", "location"),
        ),
        Reason(
            "Screenshots and photos",
            "A photo of a screen adds glare, tilt and blur",
            "the model gets {one} of simulated photos right, against {other} of the originals",
            Chart(ANSWERED_RIGHTLY, [
                clean, damaged("with lettering and arrows", "overlays"),
                damaged("phone photo of a screen", "phone photo"),
            ]),
            (2, 0),
            "The chart shows the middle one of five strengths of damage. A refused slice does not "
            "count as right. Real photos of a screen or a film were not tested.",
            ("familiar_brain_refused", "web_brain_refused", "familiar_cautioned", "web_cautioned"),
            ("stress",),
        ),
        Reason(
            "Patients and case mix",
            "Clinics see tumours that training lacked",
            "when the model marks a slice of one, it names a wrong type {one} of the time, against "
            "{other} for rare kinds that it has seen",
            Chart("Rare tumours called by the name of a common one", [
                card("feltrin_other_kinds_named", "kinds seen in training"),
                card("unseen_kinds_other_kinds_named", "kinds never seen"),
            ]),
            (1, 0),
            "Most people in a clinic have no tumour, so a mark there is more often false. We have "
            "too few cases, or none, of tumours under 10 mm, children, treated tumours and whole "
            "studies of old people. The rare tumours' pictures name no patients, so those that "
            "look alike count as one patient. Each picture from the web counts as a patient.",
            tuple(f"{x}_false_alarms" for x in ("ixi_sharp", "cyprus", "baghdad", "web")),
            ("diseases", "subgroups"),
        ),
        Reason(
            "One slice or a whole study",
            "Each slice is another chance of a false alarm",
            "the model marks {one} of tumour-free studies, against {other} of single slices",
            Chart(MARKED, [
                card("cyprus_false_alarms", "single slices of multiple sclerosis"),
                card("free_studies_marked", "whole studies"),
            ]),
            (1, 0),
            "The chart's two rows count different people. Published figures often come from "
            "slices picked to show a tumour. Whole series of meningioma or pituitary tumour were "
            "not measured.",
            tuple(f"{x}_any_false_lesion" for x in ("lgg_flair", "africa_flair", "africa_t1c")),
        ),
        Reason(
            "Confidence is not probability",
            "A model can be sure and wrong",
            "of its answers without a warning, {one} are wrong on scans from elsewhere, against "
            "{other} at familiar hospitals",
            Chart("Wrong answers, of those without a warning", [
                card("patients_wrong_in_scope", "familiar hospitals"),
                card("external_wrong_in_scope", "Nigeria, Iraq and pictures from the web"),
                replace(unwarned_here, label="this site"),
            ]),
            (1, 0),
            "A network's raw score is not a probability. We calibrate it, but that holds only for "
            "scans like those used for the calibration. So the probability of a type is given only "
            "for contrast T1, and only when the result has no warning.",
            tuple(
                f"{population}_{measure}"
                for measure in ("wrong_caution", "risk_auroc", "risk_ece")
                for population in ("patients", "external")
            ),
            shows_confidence=True,
        ),
        Reason(
            "Evaluation design",
            "A careless test can flatter a model",
            "a small trial network scores {one} on new slices of patients that it trained on, "
            "against {other} on new patients",
            Chart(OVERLAP, [
                split("patients seen in training", MIXED), split("new patients", APART),
            ]),
            (0, 1),
            "Our cards test on new patients wherever a source identifies its patients. Both rows "
            "score the same slices, so their gap is judged slice by slice. The bars leave out the "
            "variation between training runs.",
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
        "Of brain MRI pictures from the web, {} were refused.": refused,
        "On contrast T1 from Nigeria, a tumour's volume was off by {} on average.": volume,
    }
    measured = (
        sentence.format(f"**{each.value_words}** ({each.range_words})")
        for sentence, each in sentences.items()
        if each.interval
    )
    return " ".join(["The developers have seen no clinic's uploads, only stand-ins.", *measured])
