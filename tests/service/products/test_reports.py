import pytest
from pydicom.sr.codedict import codes

from candidscan.data.errors import UnreadableError
from candidscan.service.products.reports import read_report
from tests.builders import noise
from tests.products import group, report_of
from tests.received import new_study, series_of

MASS = codes.SCT.Mass
NONE = ("none", None, None)
NOT_PLAIN = "neither a lesion nor"
SAID = {
    "three units": (
        [("1", MASS, (2500, "mm3")), ("2", MASS, (1.5, "cm3")), ("3", "Glioma", (0.25, "mL"))],
        ("glioma", None, 4.25),
    ),
    "regions and anatomy": (
        [
            ("Enhancing", MASS, (3, "ml")),
            ("Necrosis", None, (1, "ml")),
            ("a", codes.SCT.Edema, (10, "ml")),
            ("Hippocampus", None, (4, "ml")),
        ],
        ("tumour", 4, 14),
    ),
    "the names of BraTS": (
        [
            ("Necrotic tumor core", None, (1, "ml")),
            ("GD-enhancing tumor", None, (3, "ml"), ("Surface to Volume Ratio", 0.4, "/mm")),
            ("Non-enhancing tumor core", None, (2, "ml")),
            ("Peritumoral edematous/invaded tissue", None, (10, "ml")),
        ],
        ("tumour", 6, 16),
    ),
    "a lesion with and without its oedema": (
        [("Lesion No. 1", None, (2, "ml")), ("Lesion+edema", None, (5, "ml"))],
        ("tumour", 2, 5),
    ),
    "a mass that may include its necrosis": (
        [("1", MASS, (4, "ml")), ("Necrosis", None, (1, "ml")), ("Edema", None, (5, "ml"))],
        ("tumour", None, None),
    ),
    "a total beside its parts": (
        [
            ("Lesion 1", None, (2, "ml")),
            ("Lesion 2", None, (3, "ml")),
            ("All lesions", None, (5, "ml")),
        ],
        ("tumour", None, 5),
    ),
    "a summary beside its parts": (
        [
            ("Lesion 1", MASS, ("Total volume", 2, "ml")),
            ("Lesion 2", MASS, ("Total volume", 1, "ml")),
            ("Lesions", MASS, ("Total volume", 3, "ml"), ("Mean volume", 1.5, "ml")),
            ("Largest lesion", None, (2, "ml")),
        ],
        ("tumour", None, 3),
    ),
    "regions in one group": (
        [
            (
                "Lesion 1",
                None,
                ("Whole tumor volume", 9, "ml"),
                ("Tumor core volume", 4, "ml"),
                ("Enhancing tumor volume", 3, "ml"),
                ("Prior volume", 7, "ml"),
            )
        ],
        ("tumour", 4, 9),
    ),
    "an unknown unit": ([("Lesion 1", MASS, (900, "{voxels}"))], ("tumour", None, None)),
    "one lesion without a volume": (
        [("1", MASS, (2, "ml")), ("2", MASS, ("Long axis", 12, "mm"))],
        ("tumour", None, None),
    ),
    "named by its place": ([("Left frontal lobe", MASS, (2, "ml"))], ("tumour", None, 2)),
    "only a type": ([("1", "Meningioma")], ("meningioma", None, None)),
    "a question answered yes": (
        [("Study", None, {"Tumor_detected": "Yes"})],
        ("tumour", None, None),
    ),
    "no oedema": ([("1", MASS, (2, "ml"), {"Edema": "Absent"})], ("tumour", None, 2)),
    "a volume of nothing": ([("Lesion 1", MASS, (0, "ml"))], NONE),
    "no finding": ([("Study", None, {"Finding": "No finding"})], NONE),
    "no abnormality": ([("Brain", "No abnormality detected")], NONE),
    "normal brain": ([("Brain AI", None, {"Finding": "Normal"})], NONE),
    "a mass that is absent": ([("1", MASS, {"Presence": "Absent"})], NONE),
    "a second finding that denies it": ([("1", MASS, {"Finding": "Absent"})], NONE),
    "a result in its own words": ([("Study", None, {"AI_result": "Negative"})], NONE),
    "a count of none": ([("Summary", None, ("Number of lesions", 0, "1"))], NONE),
    "no new lesion": ([("Study", None, {"Finding": "No new lesion"})], NOT_PLAIN),
    "no oedema alone": ([("Study", None, {"Finding": "No edema"})], NOT_PLAIN),
    "a normal hippocampus": ([("Hippocampus", None, {"Finding": "Normal"})], NOT_PLAIN),
    "normal quality": ([("Study", None, {"Image_quality": "Normal"})], NOT_PLAIN),
    "only a probability": ([("1", MASS, ("Probability", 0.02, "1"))], NOT_PLAIN),
    "only anatomy": ([("Brain", None, (1200, "ml"))], NOT_PLAIN),
    "another disease": ([("White matter", None, ("Lesion volume", 3, "ml"))], NOT_PLAIN),
    "something unknown": ([("1", MASS, (0, "ml")), ("K9", None, (3, "ml"))], NOT_PLAIN),
    "a failure": ([("1", MASS, (0, "ml"), {"Status": "Processing failed"})], "could not assess"),
    "a failure beside a type": ([("1", MASS, {"Result": "Inconclusive"})], "could not assess"),
}


@pytest.mark.parametrize("case", SAID)
def test_a_report_gives_what_it_plainly_says_and_otherwise_no_answer(case):
    groups, expected = SAID[case]
    written = (
        group(*each[:-1], **each[-1]) if isinstance(each[-1], dict) else group(*each)
        for each in groups
    )
    report = report_of(series_of(new_study(), noise(1, 4, 4)), *written)
    if isinstance(expected, str):
        with pytest.raises(UnreadableError, match=expected):
            read_report(report, ())
    else:
        said = read_report(report, ())
        assert (said.label, said.volumes_ml.core, said.volumes_ml.whole) == expected
        assert said.finding is (expected is not NONE)
