"""Each figure on a card: what is counted, and in which cases."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from bench.intervals import patient_mean
from bench.scoring import dice
from bench.splits import EXTERNAL_SOURCES
from data.vocabulary import Label, Sequence
from inference.analysis import Verdict
from models.bundle import GATE, TUMOUR
from models.card import FEWEST_PATIENTS, Metric, Tier
from models.figures import VOLUME_ERROR_KEY


@dataclass(frozen=True)
class Measure:
    key: str
    name: str
    meaning: str
    outcomes: Callable[[pd.DataFrame], pd.DataFrame]
    """The cases that count, with the outcome of each in `value`."""
    unit: str = "slices"
    is_share: bool = True


@dataclass(frozen=True)
class Population:
    key: str
    words: str
    sources: tuple[str, ...]
    sequence: Sequence | None = None

    def select(self, cases: pd.DataFrame) -> pd.DataFrame:
        cases = cases[cases.dataset.isin(self.sources)]
        return cases[cases.true_sequence == self.sequence] if self.sequence else cases


def _with_tumour(cases: pd.DataFrame) -> pd.DataFrame:
    return cases[cases.true_label != Label.NONE]


def _type_right(cases: pd.DataFrame) -> pd.DataFrame:
    return _with_tumour(cases.assign(value=cases.label == cases.true_label))


def _marked(cases: pd.DataFrame) -> pd.DataFrame:
    return _with_tumour(cases.assign(value=cases.label.notna() & (cases.label != Label.NONE)))


def _not_cleared(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.assign(value=cases.label != Label.NONE)[cases.true_label == Label.NONE]


def _slice_dice(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.assign(value=dice(cases))[cases.true_px > 0]


def _by_series(cases: pd.DataFrame) -> pd.DataFrame:
    series = cases.groupby(["upload", "patient_id"])[["true_px", "marked_px", "overlap_px"]]
    return series.sum().reset_index()


def _volume_dice(cases: pd.DataFrame) -> pd.DataFrame:
    return _slice_dice(_by_series(cases))


def _volume_error(cases: pd.DataFrame) -> pd.DataFrame:
    series = _by_series(cases).query("true_px > 0")
    return series.assign(value=(series.marked_px - series.true_px).abs() / series.true_px)


def _verdict_is(verdict: Verdict) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda cases: cases.assign(value=cases.verdict == verdict).drop_duplicates("upload")


def _sequence_right(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.assign(value=cases.sequence == cases.true_sequence).drop_duplicates("upload")


TYPE_ACCURACY = Measure(
    "type_accuracy",
    "Type named correctly",
    "Of slices with a tumour, the share given the right one of the three types. A slice that "
    "was refused, left unmarked or given no type counts as wrong. Higher is better.",
    _type_right,
)
SLICE_DICE = Measure(
    "dice",
    "Outline overlap (Dice)",
    "Twice the overlap of the model's outline and the reference outline, over the sum of their "
    "areas: 1 is identical, 0 is no overlap. A missed or refused tumour scores 0. Small tumours "
    "score lower for the same error in millimetres.",
    _slice_dice,
    is_share=False,
)
VOLUME_DICE = Measure(
    "dice_3d",
    "Outline overlap (3D Dice)",
    "Dice over a whole series, averaged over series. Marks on tumour-free slices lower it. It is "
    "usually higher than Dice by slice, so do not compare the two.",
    _volume_dice,
    unit="series",
    is_share=False,
)
VOLUME_ERROR = Measure(
    VOLUME_ERROR_KEY,
    "Volume error",
    "How far a series' outlined volume is from the reference volume, up or down, as a share of "
    "the reference, averaged over series. A missed or refused tumour counts as 100%. Lower is "
    "better.",
    _volume_error,
    unit="series",
)
SENSITIVITY = Measure(
    "sensitivity",
    "Tumour slices marked",
    "Of slices with a tumour, the share on which anything was marked, whether or not in the "
    "right place. A refusal counts as a miss. Higher is better.",
    _marked,
)
FALSE_ALARMS = Measure(
    "false_alarms",
    "Tumour-free slices marked or unanswered",
    "Of slices without a tumour, the share that did not get “No lesion marked”. A series has "
    "many slices, so its chance of at least one false mark is higher. Lower is better.",
    _not_cleared,
)
WRONG_REFUSED = Measure(
    "wrong_refused",
    "Wrong uploads refused",
    "Of images that are not brain MRI, the share given no finding. Higher is better.",
    _verdict_is(Verdict.REFUSED),
    unit="uploads",
)
BRAIN_REFUSED = Measure(
    "brain_refused",
    "Brain MRI wrongly refused",
    "Of brain MRI uploads, the share that the input check turned away. Lower is better.",
    _verdict_is(Verdict.REFUSED),
    unit="uploads",
)
SEQUENCE_ACCURACY = Measure(
    "sequence_accuracy",
    "Sequence recognized",
    "Of brain MRI uploads, the share whose sequence was named correctly from the pixels alone. "
    "A refusal counts as wrong. Higher is better.",
    _sequence_right,
    unit="uploads",
)

T1C, FLAIR = Sequence.T1C, Sequence.FLAIR
CHENG = Population("cheng", "contrast T1, three tumour types (cheng)", ("cheng",), T1C)
LGG_FLAIR = Population("lgg_flair", "FLAIR, lower-grade glioma (lgg)", ("lgg",), FLAIR)
LGG_T1C = Population("lgg_t1c", "contrast T1, lower-grade glioma (lgg)", ("lgg",), T1C)
LGG_T1 = Population("lgg_t1", "plain T1, lower-grade glioma (lgg)", ("lgg",), Sequence.T1)
IXI = Population("ixi", "plain T1 at 2 mm, healthy people (ixi)", ("ixi",), Sequence.T1)
BRATS_T2 = Population("brats18_t2", "T2, glioma (brats18)", ("brats18",), Sequence.T2)
SCLEROSIS = Population("ms", "FLAIR, multiple sclerosis", ("other-disease",), FLAIR)
WRONG = Population("wrong", "CT, X-ray, body MRI, photos and more", ("not-brain-mri",))
FAMILIAR = Population(
    "familiar",
    "the tumour model's own sources",
    ("cheng", "lgg", "brats18", "ixi", "other-disease"),
)
TEACHING = Population("teaching", "teaching images, many hospitals (MedPix)", ("teaching",))
AFRICA = Population("africa", "glioma in Nigeria (brats-africa)", ("brats-africa",))
AFRICA_FLAIR = Population("africa_flair", f"FLAIR, {AFRICA.words}", AFRICA.sources, FLAIR)
AFRICA_T1C = Population("africa_t1c", f"contrast T1, {AFRICA.words}", AFRICA.sources, T1C)
WEB = Population("web", "pictures from the web, mixed sequences, noisy labels", ("web",))

CARD_FIGURES = {
    TUMOUR: (
        (TYPE_ACCURACY, CHENG),
        (SLICE_DICE, CHENG),
        (SENSITIVITY, LGG_T1C),
        (FALSE_ALARMS, LGG_T1C),
        (VOLUME_DICE, LGG_FLAIR),
        (VOLUME_ERROR, LGG_FLAIR),
        (SENSITIVITY, LGG_FLAIR),
        (FALSE_ALARMS, LGG_FLAIR),
        (FALSE_ALARMS, SCLEROSIS),
        (SENSITIVITY, LGG_T1),
        (FALSE_ALARMS, IXI),
        (VOLUME_DICE, BRATS_T2),
        (VOLUME_DICE, AFRICA_FLAIR),
        (VOLUME_ERROR, AFRICA_FLAIR),
        (VOLUME_DICE, AFRICA_T1C),
        (VOLUME_ERROR, AFRICA_T1C),
        (SENSITIVITY, WEB),
        (FALSE_ALARMS, WEB),
    ),
    GATE: (
        (WRONG_REFUSED, WRONG),
        (BRAIN_REFUSED, FAMILIAR),
        (BRAIN_REFUSED, TEACHING),
        (SEQUENCE_ACCURACY, FAMILIAR),
        (BRAIN_REFUSED, AFRICA),
        (SEQUENCE_ACCURACY, AFRICA),
        (BRAIN_REFUSED, WEB),
    ),
}


def card_metrics(model: str, cases: pd.DataFrame) -> tuple[Metric, ...]:
    """A figure with no case at all is left out."""
    figures = (_metric(measure, group, cases) for measure, group in CARD_FIGURES[model])
    return tuple(figure for figure in figures if figure.cases)


def _metric(measure: Measure, population: Population, cases: pd.DataFrame) -> Metric:
    outcomes = measure.outcomes(population.select(cases))
    patients = outcomes.patient_id.nunique()
    enough = patients >= FEWEST_PATIENTS
    estimate = patient_mean(outcomes.value, outcomes.patient_id) if enough else None
    return Metric(
        key=f"{population.key}_{measure.key}",
        tier=Tier.EXTERNAL if population.sources[0] in EXTERNAL_SOURCES else Tier.DEVELOPMENT,
        name=measure.name,
        meaning=measure.meaning,
        population=population.words,
        sequence=population.sequence,
        is_share=measure.is_share,
        patients=patients,
        cases=len(outcomes),
        unit=measure.unit,
        value=estimate and round(estimate.value, 4),
        low=estimate and round(estimate.low, 4),
        high=estimate and round(estimate.high, 4),
    )
