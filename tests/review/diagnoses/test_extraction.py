"""But for the corpus, every text here was written for these tests."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candidscan.review.diagnoses.extraction import extracted_reading, stated_reading
from candidscan.review.diagnoses.rows import Reason
from candidscan.review.readings import readings_conflict

READ = {
    "IMPRESSION: Left frontal glioblastoma with mass effect.": "glioma",
    "Right parietal mass, consistent with a meningioma. No hydrocephalus.": "meningioma",
    "Meningioma without oedema or midline shift.": "meningioma",
    "Pituitary macroadenoma.": "pituitary",
    "Normal pituitary gland. No intracranial mass.": "none",
    "Multiple brain metastases from lung cancer.": "metastasis",
    "Left vestibular schwannoma.": "schwannoma",
    "Recurrent glioblastoma at the resection margin.": "glioma",
    "Posterior fossa tumour. The differential is medulloblastoma or astrocytoma.": "tumour",
    "Frontal meningioma. Pituitary microadenoma.": "tumour",
    "No haemorrhage, mass or infarct.": "none",
    "No evidence of\nintracranial tumour.": "none",
    "Tumour is not seen.": "none",
    "Normal MRI of the brain.": "none",
    "HISTORY: Glioma?\nFINDINGS: No mass.\nIMPRESSION: No acute abnormality.": "none",
    "Clinical diagnosis: meningioma. Impression: Acute left MCA infarct.": "stroke",
    "Indication\nBreast cancer, rule out metastases\n\nConclusion\nNo metastases.": "none",
    "Status post resection of a meningioma. No residual or recurrent tumour.": "none",
    "Ring-enhancing lesion, consistent with an abscess.": "abscess",
    "White matter lesions in keeping with multiple sclerosis.": "demyelination",
    "Subdural haematoma.": "haemorrhage",
    "Cavernoma.": "vascular malformation",
    "Pseudotumor cerebri.": "other disease",
    "Her mother had a glioma. Impression: unremarkable study.": "none",
}
UNREAD = [
    "Possible low-grade glioma.",
    "Glioma cannot be excluded.",
    "Meningioma is not ruled out.",
    "Glioma versus abscess.",
    "?metastasis",
    "Glioma. An abscess is less likely.",
    "No change in the left frontal meningioma.",
    "No new metastases.",
    "No other tumour.",
    "No tumour progression.",
    "No mass other than the one described.",
    "Unchanged left insular signal. No enhancing lesion.",
    "Glioblastoma, no evidence of recurrence.",
    "The known meningioma is stable. No recurrent glioma.",
    "Resected glioma. No residual haemorrhage.",
    "No haemorrhage, left frontal meningioma.",
    "This is not a glioma.",
    "No glioma.",
    "No acute intracranial abnormality.",
    "History of glioblastoma.",
    "Known meningioma. No acute infarct.",
    "Resected meningioma. No new lesion.",
    "Post-operative changes.",
    "Family history of meningioma.",
    "Evaluate for pituitary adenoma.",
    "Enhancing mass with haemorrhage.",
    "Left temporal lesion. No other abnormality.",
    "Esthesioneuroblastoma. Old infarct.",
    "Liver metastases.",
    "Findings: 8 mm falcine meningioma. Impression: No acute infarct. No mass effect.",
    "Findings: 8 mm falcine meningioma. Impression: Acute infarct.",
    "Impression: Normal study. Addendum: there is a small meningioma.",
    "History: glioma. Technique: T1 and FLAIR.",
    "Kein Hinweis auf ein Meningeom oder Gliom.",
    "Sin evidencia de meningioma.",
    "Sospecha de glioma.",
    "Headache for two weeks.",
]
# Model-labelled, from the diagnoses of the teaching set's patients. All others have no tumour.
TEACHING = {
    "glioma": (1028, 1086, 1095, 1134, 1775, 1915, 2185),
    "meningioma": (1879, 2004, 2142),
    "pituitary": (2460,),
    "other tumour": (1220, 1303, 1550, 2239, 2425, 2497),
    "tumour": (1420,),
    "unclear": (1256, 2257),
}


@pytest.mark.parametrize(("report", "reading"), READ.items())
def test_what_a_report_says_for_certain_is_read(report, reading):
    assert extracted_reading(report) == extracted_reading(report.upper()) == reading


@pytest.mark.parametrize("report", UNREAD)
def test_doubt_history_and_the_unknown_give_no_label(report):
    assert isinstance(extracted_reading(report), Reason)


@pytest.mark.parametrize(
    ("cell", "reading"),
    {
        "Glioma": "glioma",
        "pituitary": "pituitary",
        "no_tumor": "none",
        "Normal.": "none",
        "normal?": Reason.NO_DIAGNOSIS,
        "Other tumor": "other tumour",
        "Glioblastoma, IDH-wildtype, CNS WHO grade 4": "glioma",
        "Non-functioning pituitary adenoma": "pituitary",
        "Metastatic adenocarcinoma": "metastasis",
        "meningioma?": Reason.UNCERTAIN,
        "1": Reason.NO_DIAGNOSIS,
        "#REF!": Reason.NO_DIAGNOSIS,
    }.items(),
)
def test_a_stated_diagnosis_is_read_as_people_type_it(cell, reading):
    assert stated_reading(cell) == reading


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["No evidence of {}", "Rule out {}", "History of {}", "{} is unlikely"]),
    st.sampled_from(["glioma", "a meningioma", "brain metastases", "tumour", "lymphoma"]),
    st.lists(st.sampled_from(["No midline shift", "Clear sinuses", "Old infarct"]), max_size=3),
)
def test_a_tumour_that_is_not_affirmed_is_never_the_label(frame, tumour, others):
    found = extracted_reading(". ".join([*others, frame.format(tumour)]))
    assert isinstance(found, Reason) or found in ("none", "stroke")


def test_a_text_past_the_limits_is_not_read():
    assert extracted_reading("Glioma. " * 7000) is Reason.TOO_LONG
    assert extracted_reading("no mass or " * 200) is Reason.TOO_LONG


def test_the_manuals_figures_on_real_diagnoses(corpus):
    known = {f"MPX{number}": label for label, own in TEACHING.items() for number in own}
    notes = pd.read_csv(corpus / "teaching" / "manifest.csv").drop_duplicates("note")
    found = zip(notes.patient_id, map(stated_reading, notes.note), strict=True)
    read = [(known.get(who, "none"), each) for who, each in found if not isinstance(each, Reason)]
    assert (len(notes), len(read), sum(readings_conflict(*pair) for pair in read)) == (51, 33, 1)


def test_the_manuals_figures_on_real_histories_that_are_given_as_reports(corpus):
    histories = pd.read_csv(corpus / "reports" / "reports.csv").report
    bare = sum(not isinstance(extracted_reading(each), Reason) for each in histories)
    headed = [
        extracted_reading(f"History: {each}\nImpression: Normal study.") for each in histories
    ]
    read = [each for each in headed if not isinstance(each, Reason)]
    assert (len(histories), bare, len(read), set(read)) == (317, 3, 317, {"none"})
