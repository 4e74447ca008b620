"""What the report on a whole study says and shows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nibabel.affines import apply_affine

from candidscan.inference.exports.overlay import OUTLINE_COLOUR
from candidscan.inference.exports.report.contents import (
    CALIPERS,
    NO_PRIOR,
    Report,
    evidence,
    filed_under,
    identity,
    key_image,
    series_line,
    small_print,
)
from candidscan.inference.exports.report.planes import KeyImage
from candidscan.inference.fusion.answer import Region, StudyResult
from candidscan.inference.fusion.presentation import (
    main_answers,
    main_series,
    study_caveats,
    study_reliability,
    study_table,
    table_note,
)
from candidscan.inference.wording import series_name
from candidscan.models.card import ModelCard

WHOLE_COLOUR = "#3ddc97"
LISTED_SERIES = 12


def study_report(
    study: StudyResult,
    cards: Iterable[ModelCard],
    title: str,
    field_accuracy: str,
    change: Sequence[str] = (),
) -> Report:
    """It names the patient and the study if the reference's scan still has its `origin`."""
    answer, answers = study.answer, main_answers(study) or [study.series[0].analysis]
    scan, images = study.series[answer.reference or 0].scan, key_images(study)
    caption = f"{legend(study)} {table_note(study)}"
    if any(image.measured is not None for image in images):
        caption += f" {CALIPERS}"
    verdict = f"{answer.verdict.replace('_', ' ').capitalize()}."
    return Report(
        filed_under=filed_under(title, scan),
        facts=[*identity(title, scan), *_series_facts(study)],
        headline=answer.headline,
        reliability=[verdict, *study_reliability(study)],
        images=images,
        caption=caption if answer.lesions else "The middle of the series.",
        lesions=study_table(answer),
        change=change or [NO_PRIOR],
        caveats=[*answer.warnings, *study_caveats(study)],
        evidence=[*evidence(answers, cards), field_accuracy],
        small_print=[f"{answers[0].sequence}:", *small_print(answers[0])],
    )


def legend(study: StudyResult) -> str:
    """What the colours of its outlines stand for."""
    amber = ["Amber outline: core."] if study.parts.get(Region.CORE) else []
    green = [f"Green outline: {region}."] if (region := _green_region(study)) else []
    return " ".join([*amber, *green])


def _green_region(study: StudyResult) -> str | None:
    """A mark on plain T1 alone is neither a core nor a whole abnormality."""
    if study.answer.whole_series is not None:
        return "whole abnormality"
    return "lesion" if study.parts.get(Region.AROUND) else None


def _series_facts(study: StudyResult) -> list[tuple[str, str]]:
    """The series that the answer rests on come first."""
    analyses = [result.analysis for result in study.series]
    used = {study.answer.reference, *study.registrations}
    lines = [
        series_line(series_name(analyses, index), study.series[index])
        + ("" if index in used else "; not outlined here")
        for index in sorted(range(len(analyses)), key=lambda index: index not in used)
    ]
    if unlisted := lines[LISTED_SERIES:]:
        lines[LISTED_SERIES:] = [f"and {len(unlisted)} more"]
    return [("" if number else "Series", line) for number, line in enumerate(lines)]


def key_images(study: StudyResult, lesion_index: int = 0) -> list[KeyImage]:
    """The main series, all through the same point of a lesion; without one, their middles."""
    shown = main_series(study.answer) or [0]
    if not study.answer.lesions:
        return [_image(study, index, None) for index in shown]
    lesion = study.answer.lesions[lesion_index]
    images = {
        lesion.measured_on: (own := _image(study, lesion.measured_on, lesion.measured_lesion))
    }
    for index in shown:
        if index not in images and (link := study.between(lesion.measured_on, index)):
            at, shape = apply_affine(link.index_matrix, own.voxel), link.moving.voxels.shape
            voxel = tuple(
                min(max(round(i), 0), size - 1) for i, size in zip(at, shape, strict=True)
            )
            images[index] = replace(_image(study, index, None), voxel=voxel)
    return list(images.values())[:2]


def _image(study: StudyResult, index: int, lesion: int | None) -> KeyImage:
    result, labels = study.series[index], study.labels_on(index)
    outlines = {}
    if labels is not None:
        outlines = {WHOLE_COLOUR: labels > 0} if _green_region(study) else {}
        outlines[OUTLINE_COLOUR] = labels == Region.CORE
    return key_image(result, outlines, str(result.analysis.sequence), lesion)
