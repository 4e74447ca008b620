from types import SimpleNamespace

import pytest

from candidscan.pages.widgets.fitting_figure import fitting_figure
from tests.inference.answers import answer
from tests.pages.test_metric_card import metric

SMALL, LARGE = "10 to 30 mm", "over 30 mm"
CARD = SimpleNamespace(
    metrics=[
        metric("found", "development", None, 0.94, heads_card=True, unit="studies"),
        metric("found", "external", None, 0.95, heads_card=True, unit="studies"),
        metric("marked", "development", None, 0.15, heads_card=True, unit="studies"),
        metric("dice", "development", "T1c", 0.75),
        metric("dice_small", "development", "T1c", 0.61, size=SMALL),
        metric("dice_large", "development", "T1c", 0.85, size=LARGE),
        metric("dice_large", "external", "T1c", 0.81, size=LARGE),
        metric("dice_3d", "development", "FLAIR", 0.88),
        metric("sensitivity", "development", "T1c", 0.72),
        metric("false_alarms", "development", "T1c", 0.11),
        metric("false_alarms", "external", "T1c", 0.21),
        metric("false_alarms", "development", "T2", 0.12),
        metric("class_accuracy", "development", "T1c", 0.77),
    ]
)


def marked(sequence, longest_mm):
    analysis = answer(1, sequence, "tumour")
    lesion = analysis.lesions[0].model_copy(update={"longest_mm": longest_mm})
    return analysis.model_copy(update={"lesions": (lesion,)})


@pytest.mark.parametrize(
    ("sequence", "longest_mm", "words"),
    [
        ("T1c", 30, "tumours 10 to 30 mm across overlapped the true ones by 61%"),
        ("T1c", 31, "by 81% (Dice; 71% to 86%, 20 patients from other hospitals)"),
        ("T1c", 9, "Too few tumours under 10 mm across were tested on T1c"),
        ("T1c", None, "tumours of all sizes overlapped the true ones by 75%"),
        ("FLAIR", 9, "On FLAIR, outlines of tumours of all sizes overlapped the true ones by 88%"),
    ],
)
def test_an_outline_gets_the_lowest_overlap_of_its_sequence_and_size(sequence, longest_mm, words):
    assert words in fitting_figure(CARD, marked(sequence, longest_mm))


@pytest.mark.parametrize(
    ("sequence", "slices", "parts"),
    [
        ("T1c", 20, ["94% of studies with a tumour", "15% of studies without"]),
        ("T1c", 1, ["72% of slices with a tumour", "21% of slices without"]),
        ("T2", 1, ["12% of slices without", "How many tumours it finds there is not known"]),
        ("T1", 1, ["too few patients"]),
    ],
)
def test_no_lesion_gets_the_tumours_found_beside_the_false_alarms(sequence, slices, parts):
    words = fitting_figure(CARD, answer(1, sequence, "none", slices=slices))
    assert [part for part in parts if part not in words] == []


def test_a_classifier_that_cannot_say_none_gets_how_often_its_name_is_right():
    forced = answer(1, "T1c", "glioma").model_copy(update={"can_say_none": False})
    assert "one of its classes, the model named 77% correctly" in fitting_figure(CARD, forced)
