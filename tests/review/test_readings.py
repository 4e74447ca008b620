from itertools import product

import pytest

from candidscan.data.vocabulary import Label, labels_conflict
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.field_accuracy.readers import count_other_diagnoses
from candidscan.review.readings import Diagnosis, label_of, readings_conflict
from candidscan.review.statistics.studies import read_studies


def test_on_the_models_own_labels_the_rule_is_that_of_the_cards():
    assert all(readings_conflict(*two) == labels_conflict(*two) for two in product(Label, repeat=2))


def test_every_diagnosis_is_a_tumour_or_none():
    assert {label_of(each) for each in Diagnosis} == {Label.TUMOUR, Label.NONE}


@pytest.mark.parametrize(
    ("one", "other", "conflict"),
    [
        ("glioma", "metastasis", True),
        ("glioma", "other tumour", True),
        ("schwannoma", "metastasis", True),
        ("tumour", "abscess", True),
        ("stroke", "abscess", True),
        ("tumour", "metastasis", False),
        ("other tumour", "schwannoma", False),
        ("none", "stroke", False),
    ],
)
def test_readings_conflict_if_both_cannot_be_true(one, other, conflict):
    assert readings_conflict(one, other) == readings_conflict(other, one) == conflict


def test_other_diseases_count_in_field_accuracy_and_on_their_own(clinic):
    clinic.set(audit_share=1)
    assert count_other_diagnoses(read_studies(clinic.site.database)).empty
    for answer, truth in (
        (Label.GLIOMA, Diagnosis.METASTASIS),  # the wrong type
        (Label.TUMOUR, Diagnosis.METASTASIS),
        (Label.GLIOMA, Diagnosis.ABSCESS),  # a false mark
        (Label.NONE, Diagnosis.STROKE),
    ):
        clinic.read(clinic.upload(answer), truth)
    clinic.confirm(clinic.report(stated_label="schwannoma"), Diagnosis.SCHWANNOMA)  # a miss
    *shares, _ = vars(Field.of(clinic.site.database).overall().figures).values()
    assert [each.value for each in shares] == pytest.approx([3 / 5, 2 / 3, 1 / 2])
    counts = count_other_diagnoses(read_studies(clinic.site.database)).drop(columns="model")
    assert counts.to_numpy().tolist() == [
        ["abscess", 1, 0, 0],
        ["metastasis", 1, 1, 0],
        ["schwannoma", 0, 0, 1],
        ["stroke", 0, 0, 1],
    ]


def test_calling_a_glioma_a_tumour_of_another_kind_is_a_wrong_type(clinic):
    clinic.set(audit_share=1)
    clinic.model.answer["other_kind"] = True
    for truth in (Label.GLIOMA, Label.TUMOUR, Diagnosis.LYMPHOMA, Diagnosis.METASTASIS):
        clinic.read(clinic.upload(Label.TUMOUR), truth)
    figures = Field.of(clinic.site.database).overall().figures
    assert (figures.error.value, figures.sensitivity.value) == (0.25, 1)
