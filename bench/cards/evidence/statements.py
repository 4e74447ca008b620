"""The page's sentences, as Markdown. Every number in them is looked up."""

from dataclasses import dataclass
from functools import partial

from candidscan.bench.cards.evidence.stored import NOT_MEASURED, Evidence
from candidscan.bench.running.stress_curves import RIGHT, UNWARNED
from candidscan.bench.stored_results import (
    APART,
    BLANKED,
    BY_CASE,
    BY_DOMAIN,
    COMMONEST,
    MIXED,
    SHAPE,
    SOURCE,
    THUMBNAIL,
    TYPE,
)
from candidscan.data.vocabulary import TUMOUR_TYPES, Label

IN_BRIEF = (
    "There are **two models**. The input check refuses what is not brain MRI and recognizes the "
    "sequence. The tumour model then outlines lesions and gives their type.",
    "It names **glioma, meningioma and pituitary tumour in adults**, or says that another kind is "
    "likely. Another disease can still be marked, and given one of those names.",
    "**“No lesion marked” does not mean healthy.** The model looks for no other disease, and can "
    "miss a small tumour.",
    "**“In scope” does not mean right,** and a raw score is not a probability.",
)
WORKING_ON = (
    "**Fewer missed and false lesions** on other hospitals' scans. Reviewed reports show where "
    "the model fails, and a retrained one is tested against them before it serves.",
    "**Telling other kinds of tumour** from the three that it names.",
    "**An error risk for the type,** beside the one for the finding.",
)
NEEDS_DATA = (
    "We lack the data for these: whole tumour-free studies from other hospitals, children, scans "
    "after treatment, and pituitary tumours from a second source."
)


@dataclass(frozen=True)
class Reason:
    title: str
    why: str
    measured: tuple[str, ...]


def reasons(evidence: Evidence) -> tuple[Reason, ...]:
    card = evidence.card_figure
    shortcut = partial(evidence.experiment_figure, "shortcuts", ".0%")
    stress = partial(evidence.experiment_figure, "stress", ".0%", measure=RIGHT)
    leakage = partial(evidence.experiment_figure, "leakage", ".2f", "dice", labels="outlines")
    transfer = partial(evidence.experiment_figure, "transfer", ".2f", "dice", architecture="cnn")
    return (
        Reason(
            "Familiar images",
            "Test patients come from the same few collections as the training patients, and a "
            "network can learn a collection's look instead of the disease.",
            (
                "The collection is named from a thumbnail alone in "
                f"{shortcut(measure=SOURCE, given=THUMBNAIL)} of slices.",
                "When a type must be chosen, it is guessed from the head's silhouette alone in "
                f"{shortcut(measure=TYPE, given=SHAPE)}, and by our network "
                "with the lesion painted out in "
                f"{shortcut(measure=TYPE, given=BLANKED)}. Always giving the "
                "commonest type scores "
                f"{shortcut(measure=TYPE, given=COMMONEST)}.",
            ),
        ),
        Reason(
            "Scanners",
            "Field strength, coils and reconstruction change how the same tumour looks.",
            (
                f"False lesions per FLAIR series: {card('lgg_flair_false_lesions')} on familiar "
                f"scans, {card('africa_flair_false_lesions')} on scans from Nigeria. Patients "
                "and processing differ there too.",
                f"Right answers on clean slices: {stress(damage='noise', level=0)}. With noise of "
                f"8% added: {stress(damage='noise', strength=8)}.",
                f"The effect of the scanner alone, on the same patients: {NOT_MEASURED}.",
            ),
        ),
        Reason(
            "Sequences and protocols",
            "A tumour that is plain on one sequence can be faint on another, and the model must "
            "first recognize which one it is given.",
            (
                f"Lower-grade glioma slices marked: {card('lgg_flair_sensitivity')} on FLAIR, "
                f"{card('lgg_t1c_sensitivity')} on contrast T1, {card('lgg_t1_sensitivity')} on "
                "plain T1.",
                f"Sequence recognized from the pixels: {card('familiar_sequence_accuracy')} on the "
                f"training sources, {card('africa_sequence_accuracy')} on scans from Nigeria.",
                f"Contrast dose and timing: {NOT_MEASURED}.",
            ),
        ),
        Reason(
            "Screenshots and photos",
            "Compression, lettering, glare and an unknown window remove or fake what the model "
            "relies on.",
            (
                f"Right answers: {stress(damage='compression', strength=15)} at JPEG quality 15, "
                f"{stress(damage='overlays', strength=10)} under 10 texts and arrows, and "
                f"{stress(damage='phone photo', strength=3)} on a middling simulated phone photo.",
                "Such photos answered wrongly with no warning: "
                f"{stress(damage='phone photo', strength=3, measure=UNWARNED)}.",
                f"Real photos of a screen or a film: {NOT_MEASURED}.",
            ),
        ),
        Reason(
            "Patients and case mix",
            "Most people in the test sets have a tumour. In a clinic most people "
            "have none, or another disease, so more of the marks are false.",
            (
                _other_diseases(evidence),
                "Marked tumours of another kind that got one of the three names: "
                f"{card('unseen_kinds_other_kinds_named')}, for kinds that training never saw.",
                f"Multiple sclerosis slices marked: {card('ms_false_alarms')}.",
                f"Whole tumour-free studies marked: {card('free_studies_marked')}.",
                f"Children, treated tumours, and studies of old people: {NOT_MEASURED}.",
            ),
        ),
        Reason(
            "One slice against a study",
            "Published figures often come from slices that were picked to show a tumour. Most "
            "slices of a study show none, and each is a chance for a false mark.",
            (
                f"Series with a false lesion: {card('lgg_flair_any_false_lesion')} on familiar "
                f"FLAIR; from Nigeria, {card('africa_flair_any_false_lesion')} on FLAIR and "
                f"{card('africa_t1c_any_false_lesion')} on contrast T1.",
                f"Whole series of meningioma or pituitary tumour: {NOT_MEASURED}.",
            ),
        ),
        Reason(
            "Confidence against probability",
            "A network can be sure and wrong. Calibration repairs that only for scans like those "
            "that it was fitted on, so a type's probability is given only on contrast T1 in scope.",
            (
                f"Calibration error of the error risk: {card('patients_risk_ece')} on the training "
                f"sources, {card('external_risk_ece')} on other sources. 0 is perfect.",
                f"Of the type's probability: {card('cheng_ece')} on the training source. For "
                f"types other than glioma at another hospital: {NOT_MEASURED}.",
            ),
        ),
        Reason(
            "Evaluation design",
            "The same network scores differently by how it is tested. These figures are from small "
            "networks, trained for the purpose; the cards always keep patients apart.",
            (
                "Dice with a patient's slices on both sides of the split, then with patients "
                f"apart: {leakage(dataset='cheng', split=MIXED)} and "
                f"{leakage(dataset='cheng', split=APART)} on brain MRI; "
                f"{leakage(dataset='sarcoma-ct', split=MIXED)} and "
                f"{leakage(dataset='sarcoma-ct', split=APART)} on CT volumes.",
                "A network trained on contrast T1 alone has Dice "
                f"{transfer(trained_on='cheng', tested_on='cheng T1c')} at home, "
                f"{transfer(trained_on='cheng', tested_on=BY_CASE)} over all cases of three "
                f"datasets, and {transfer(trained_on='cheng', tested_on=BY_DOMAIN)} as their mean.",
            ),
        ),
    )


def learned(evidence: Evidence) -> tuple[str, ...]:
    card = evidence.card_figure
    return (
        "**The developers have studied no upload from a clinic.** The nearest are pictures "
        "from the web, whose labels are noisy, and clinical scans from Nigeria and Iraq.",
        f"Of the web pictures, the input check refused {card('web_brain_refused')} and gave "
        f"caution to {card('web_cautioned')}.",
        f"There, in Nigeria and in Iraq, {card('external_wrong_in_scope')} of answers in scope "
        f"were wrong, and {card('external_wrong_caution')} of those under caution. An answer "
        "without a warning can still be wrong.",
        "The error of the outlined volume, on contrast T1 from Nigeria: "
        f"{card('africa_t1c_volume_error')}. Check an outline before using its size.",
    )


def _other_diseases(evidence: Evidence) -> str:
    table = evidence.table("diseases")
    if table is None:
        return f"What other diseases get called: {NOT_MEASURED}."
    typed = table[list(TUMOUR_TYPES)].to_numpy().sum()
    return (
        f"Of {table.images.sum()} teaching images from {table.patients.sum()} patients, most with "
        f"other diseases, **{typed + table[Label.TUMOUR].sum()}** were marked as a tumour and "
        f"**{typed}** of those were given one of the three types."
    )
