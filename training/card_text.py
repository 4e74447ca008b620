"""The written parts of the cards. Figures are added by measuring, in `bench.cards.measuring`."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from candidscan.data.tables.manifest import Case
from candidscan.models.bundle import GATE, TUMOUR, weights_hash
from candidscan.models.card import ModelCard, Source, Training
from candidscan.training.tumour.configuration import (
    SHIPPED_CONFIGURATION,
    Configuration,
    SourceCases,
)

GATE_CREDITS = {
    "other-disease": (
        "Lesjak et al., Ljubljana, CC BY; ISLES'22, Hernandez Petzsche et al., CC BY-SA 4.0"
    ),
    "not-brain-mri": (
        "MedPix, ACDC, BUSI, MoNuSeg, ImageNet samples, Cohen 2020, Hughes Cano et al., "
        "Vallières et al.; terms mostly unconfirmed"
    ),
    "teaching": "MedPix 2.0, Siragusa et al., 2025; terms unconfirmed",
}
"""For what only the input check learns from. The tumour model's configuration credits the rest."""
TERMS = (
    "For non-commercial research only, since some sources restrict commercial use and others' "
    "terms are unconfirmed. Not a medical device."
)


def tumour_card(
    folder: Path,
    configuration: Configuration,
    cases: SourceCases,
    training: Training,
    start: ModelCard | None,
) -> ModelCard:
    """The card of a network that has no thresholds yet. `start` is that of the earlier run."""
    schedule = configuration.schedule
    credits = {case.dataset: source.credit for source, own in cases for case in own}
    sources = _sources([case for _, own in cases for case in own], credits)
    earlier = [each for each in (start.sources if start else ()) if each.name not in credits]
    origin = f"the public encoder {configuration.start.encoder}"
    if start:
        origin = f"the earlier model {start.short_name}, whose own card describes its training"
    return ModelCard(
        name=TUMOUR,
        title="Tumour model",
        weights_sha256=weights_hash(folder),
        input_px=schedule.input_px,
        thresholds={},
        training=training,
        intended_use=(
            "Outlines brain tumours on MRI of adults, for research. On T1, with or without "
            "contrast, it outlines the tumour core; on FLAIR and T2, the whole abnormality. It "
            "chooses among glioma, meningioma, pituitary tumour and a tumour of another kind: "
            "always on contrast T1, on plain T1 and T2 when the type is clear, and never on FLAIR."
        ),
        method=(
            "A ResNet-18 encoder, pretrained on ImageNet, with a feature pyramid. It is told the "
            "sequence, and gives an outline of the core and of the whole abnormality, a map of "
            "where a tumour is present, and a type. It sees one slice at a time, in 8 bits at "
            f"{schedule.input_px} px, and a lone or doubtful slice mirrored too; touching outlines "
            f"are joined into lesions. It starts from {origin}. It was then trained on "
            f"{training.best_step * schedule.batch:,} augmented slices, and its weights were "
            "averaged. Slices with only a label taught it by a multiple-instance loss and by its "
            "own confident outlines. The slices that it got wrong were drawn more often."
        ),
        population=(
            "People with a known brain tumour, from hospitals in China, the United States and "
            "Europe and from a teaching site, beside healthy volunteers and people with multiple "
            "sclerosis, dementia or stroke. Tumours are far more common here than in any clinic."
        ),
        reference_standard=(
            "The outlines, boxes and types published with each source. In training only, the "
            "middle of the whole abnormality stood in for a core that nobody outlined, and "
            "model-labelled outlines for slices that have only a label."
        ),
        limits=(
            "It knows no disease but tumours, and can mark another one as a tumour.",
            "Every pituitary tumour that it saw is from one source.",
            "It saw four other kinds of tumour, all from one source, and cannot name them.",
            "The pictures from a teaching site have no patient IDs, so one person may be among "
            "both its training and its test pictures.",
            "Its error risk is fitted as if half of all scans had a tumour. Where far fewer do, a "
            "mark is wrong more often than it says, and an unmarked scan less often.",
            "It was taught to ignore lettering, arrows and calipers, with drawn ones only.",
            "It was not tested on children, or separately on scans after treatment.",
            "Its tumour-free test studies are few, and mostly of younger people with multiple "
            "sclerosis. It learned the brains of old people mostly from simulated ones.",
            "The Medical Segmentation Decathlon's patients come from BraTS, so some may be among "
            "the other glioma test patients under another ID.",
            "The error of its diameters and sides is not measured.",
        ),
        sources=(*sources, *earlier),
        terms=TERMS,
    )


def gate_card(
    folder: Path, cases: Iterable[Case], *, input_px: int, thresholds: dict[str, float]
) -> ModelCard:
    shared = Configuration.read(SHIPPED_CONFIGURATION).sources
    credits = {each.manifest.parent.name: each.credit for each in shared} | GATE_CREDITS
    return ModelCard(
        name=GATE,
        title="Input check",
        weights_sha256=weights_hash(folder),
        input_px=input_px,
        thresholds=thresholds,
        intended_use=(
            "Runs first on every upload. It refuses what is not brain MRI, measures how unlike the "
            "tumour model's data a scan is, and recognizes the sequence or asks for it."
        ),
        method=(
            "A frozen DINOv2 encoder (facebook/dinov2-small), stored in 8 bits, reads up to "
            "five slices from the middle of a series. A small network on its features tells "
            "brain MRI from wrong uploads. A logistic regression on them, together with a network "
            "that reads tissue contrast, names the sequence. Unfamiliarity is the distance to the "
            "nearest training slices of the tumour model's sources."
        ),
        population=(
            "Brain MRI from research and teaching collections, and wrong uploads: CT, "
            "radiographs, ultrasound, MRI of other parts, histology and photographs."
        ),
        reference_standard="The modality, body part and sequence that each source states.",
        limits=(
            "MRI of the spine and neck is the wrong upload that it most often lets through.",
            "It can refuse a lone slice through the very top or the base of the head.",
            "It confuses plain T1 with contrast T1 and with T2 more often on unfamiliar scans.",
            "It saw only a handful of DWI images, and no other sequence beyond the five it names.",
        ),
        sources=_sources(cases, credits),
        terms=TERMS,
    )


def _sources(cases: Iterable[Case], credits: dict[str, str]) -> tuple[Source, ...]:
    patients = defaultdict(set)
    for case in cases:
        patients[case.dataset].add(case.patient_id)
    return tuple(
        Source(name=name, credit=credits[name], patients=len(members))
        for name, members in patients.items()
    )
