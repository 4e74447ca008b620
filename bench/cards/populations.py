"""The groups of cases on a card, and which measures each one gets."""

from dataclasses import dataclass, replace

import pandas as pd

from candidscan.bench.cards import measures as m
from candidscan.bench.cards import reliability_measures as r
from candidscan.bench.cards.studies import AS_STUDIES
from candidscan.bench.datasets.splits import EXTERNAL_SOURCES, UNSEEN_KINDS, WHOLE_HEADS
from candidscan.bench.running.uploads import STACKED
from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import GATE, TUMOUR
from candidscan.models.sources import SEQUENCE_NAMES, source_name
from candidscan.models.tier import Tier


@dataclass(frozen=True)
class Population:
    key: str
    words: str
    sources: tuple[str, ...]
    sequence: Sequence | None = None
    notes: tuple[str, ...] = ()
    without_notes: tuple[str, ...] = ()
    unit: str = "slices"
    stated_tier: Tier | None = None
    beside_result: bool = True

    @property
    def tier(self) -> Tier:
        is_external = self.sources[0].removesuffix(AS_STUDIES) in EXTERNAL_SOURCES
        return self.stated_tier or (Tier.EXTERNAL if is_external else Tier.DEVELOPMENT)

    def select(self, cases: pd.DataFrame) -> pd.DataFrame:
        cases = cases[cases.dataset.isin(self.sources)]
        cases = cases[cases.note.isin(self.notes)] if self.notes else cases
        cases = cases[~cases.note.isin(self.without_notes)] if self.without_notes else cases
        return cases[cases.true_sequence == self.sequence] if self.sequence else cases


Figures = dict[Population, tuple[m.Measure, ...]]

T1C, FLAIR = Sequence.T1C, Sequence.FLAIR


def _of_source(key: str, source: str, sequence: Sequence | None = None) -> Population:
    words = source_name(source) + (f" ({SEQUENCE_NAMES[sequence]})" if sequence else "")
    return Population(key, words, (source,), sequence)


CHENG = _of_source("cheng", "cheng", T1C)
LGG_FLAIR = _of_source("lgg_flair", "lgg", FLAIR)
LGG_T1C = _of_source("lgg_t1c", "lgg", T1C)
LGG_T1 = _of_source("lgg_t1", "lgg", Sequence.T1)
IXI = _of_source("ixi", "ixi", Sequence.T1)
BRATS_T2 = _of_source("brats18_t2", "brats18", Sequence.T2)
SCLEROSIS = Population("ms", "multiple sclerosis from Slovenia (FLAIR)", ("other-disease",), FLAIR)
CHENG_SERIES = Population(
    "cheng_stacked",
    f"{CHENG.words}, each patient's slices as one series",
    ("cheng" + STACKED,),
    T1C,
)
FELTRIN = Population(
    "feltrin",
    f"{source_name('feltrin')}, whose people may be in training too",
    ("feltrin",),
    without_notes=UNSEEN_KINDS,
)
UNSEEN = Population(
    "unseen_kinds",
    f"{' and '.join(UNSEEN_KINDS)}, kinds that training never saw",
    FELTRIN.sources,
    notes=UNSEEN_KINDS,
    beside_result=False,
)
# The healthy people's blurred slices are so easy that they would flatter the verdict that they get.
PATIENTS = Population(
    "patients",
    "patients of the training sources, without the healthy volunteers",
    ("cheng", "lgg", "brats18", "other-disease", "feltrin"),
)
FAMILIAR = Population("familiar", "the tumour model's own sources", (*PATIENTS.sources, "ixi"))
WRONG = _of_source("wrong", "not-brain-mri")
HEAD_CT = Population("head_ct", "head CT", WRONG.sources, notes=("head-ct",), beside_result=False)
TEACHING = _of_source("teaching", "teaching")
EVERY_UPLOAD = Population(
    "all", "all its sources", (*FAMILIAR.sources, *WRONG.sources, *TEACHING.sources)
)
AFRICA = replace(_of_source("africa", "brats-africa"), unit="series")
AFRICA_FLAIR = replace(_of_source("africa_flair", "brats-africa", FLAIR), unit="series")
AFRICA_T1C = replace(_of_source("africa_t1c", "brats-africa", T1C), unit="series")
WEB = Population("web", f"{source_name('web')}, with noisy labels", ("web",))
BAGHDAD = _of_source("baghdad", "ms-baghdad")
ELSEWHERE = Population(
    "external",
    "scans from Nigeria and Iraq, and pictures from the web",
    EXTERNAL_SOURCES,
    unit="uploads",
)

STUDY_SOURCES = ("cheng" + STACKED, "lgg", "brats18", WHOLE_HEADS, "brats-africa")
"""Those whose patients are also read as whole studies."""
TUMOUR_STUDIES = Population(
    "tumour_studies",
    "three tumour types, mostly only the slices through the tumour",
    tuple(name + AS_STUDIES for name in ("cheng" + STACKED, "lgg", "brats18")),
    unit="studies",
)
FREE_STUDIES = Population(
    "free_studies", source_name(WHOLE_HEADS), (WHOLE_HEADS + AS_STUDIES,), unit="studies"
)
AFRICA_STUDIES = replace(
    AFRICA, key="africa_studies", sources=("brats-africa" + AS_STUDIES,), unit="studies"
)
HEADS = replace(FREE_STUDIES, key="heads", sources=(WHOLE_HEADS,), unit="series")
CYPRUS = _of_source("cyprus", "ms-cyprus", Sequence.T2)
SHARP_IXI = replace(_of_source("ixi_sharp", "ixi-sharp", Sequence.T1), beside_result=False)
MSD = replace(_of_source("msd", "msd", T1C), beside_result=False)

OF_SERIES = (m.VOLUME_DICE, m.VOLUME_ERROR, m.FALSE_LESIONS, m.ANY_FALSE_LESION)
BY_SIZE = (*m.BY_SIZE, *m.DICE_BY_SIZE)
FINDINGS = (m.SENSITIVITY, m.FALSE_ALARMS)
SHIPPED_FIGURES: dict[str, Figures] = {
    TUMOUR: {
        TUMOUR_STUDIES: (m.STUDIES_FOUND,),
        FREE_STUDIES: (m.STUDIES_MARKED, *m.OF_FREE_STUDIES),
        AFRICA_STUDIES: (m.STUDIES_FOUND,),
        CHENG: (m.TYPE_ACCURACY, m.SLICE_DICE, *m.BOXES, *BY_SIZE, *m.CALIBRATION),
        CHENG_SERIES: (r.SERIES_TYPE_ERROR,),
        FELTRIN: (m.SENSITIVITY, m.TYPE_WHERE_NAMED, m.NAMED, m.OTHER_KINDS_NAMED),
        UNSEEN: (m.SENSITIVITY, m.OTHER_KINDS_NAMED),
        LGG_T1C: FINDINGS,
        LGG_FLAIR: (*OF_SERIES, *FINDINGS, *m.BOXES),
        SCLEROSIS: (m.FALSE_ALARMS,),
        LGG_T1: (m.SENSITIVITY,),
        IXI: (m.FALSE_ALARMS,),
        SHARP_IXI: (m.FALSE_ALARMS,),
        CYPRUS: (m.FALSE_ALARMS,),
        MSD: (m.SLICE_DICE, *FINDINGS),
        BRATS_T2: (m.VOLUME_DICE,),
        PATIENTS: (*m.BY_VERDICT, *r.RELIABILITY, m.RAW_SCORE_ERROR),
        AFRICA_FLAIR: (*OF_SERIES, *m.BOXES, *BY_SIZE),
        AFRICA_T1C: (m.TYPE_ACCURACY, r.SERIES_TYPE_ERROR, *OF_SERIES, *m.BOXES, *BY_SIZE),
        WEB: (*FINDINGS, m.SLICE_DICE, *m.BOXES),
        BAGHDAD: (m.FALSE_ALARMS,),
        ELSEWHERE: (*m.BY_VERDICT, *r.RELIABILITY, m.RAW_SCORE_ERROR),
    },
    GATE: {
        WRONG: (m.WRONG_REFUSED,),
        HEAD_CT: (m.WRONG_REFUSED,),
        FAMILIAR: (m.BRAIN_REFUSED, m.SEQUENCE_ACCURACY, m.CAUTIONED),
        HEADS: (m.BRAIN_REFUSED, m.SEQUENCE_ACCURACY),
        TEACHING: (m.BRAIN_REFUSED, m.SEQUENCE_ACCURACY),
        EVERY_UPLOAD: (m.WRONG_REFUSALS,),
        AFRICA: (m.BRAIN_REFUSED, m.SEQUENCE_ACCURACY, m.CAUTIONED),
        WEB: (m.BRAIN_REFUSED, m.CAUTIONED),
        BAGHDAD: (m.BRAIN_REFUSED, m.SEQUENCE_ACCURACY),
    },
}
