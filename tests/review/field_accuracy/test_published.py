import pytest

from candidscan.data.vocabulary import Label, Sequence
from candidscan.review.field_accuracy import accuracy
from candidscan.review.field_accuracy.accuracy import PublishedField


def test_nothing_is_published_before_enough_reads_nor_for_a_small_group(clinic, monkeypatch):
    monkeypatch.setattr(accuracy.Accuracy.reads_missing, "__defaults__", (12,))
    monkeypatch.setattr(accuracy, "READS_FOR_A_GROUP", 10)
    clinic.set(audit_share=1)

    def read(sequence, truth):
        clinic.model.answer["sequence"] = sequence
        clinic.read(stored := clinic.upload(), truth)
        return stored.model

    (model,) = {read(Sequence.FLAIR, Label.NONE) for _ in range(11)}
    early = PublishedField.of(clinic.site.database)
    assert (early.by_model, early.groups, early.words(model)) == ({}, {}, None)
    assert (early.reads_missing(model), early.reads_missing("another")) == (1, 50)

    read(Sequence.T2, Label.GLIOMA)
    late = PublishedField.of(clinic.site.database)
    assert (late.group(model, "FLAIR").audited, late.group(model, "T2")) == (11, None)
    assert "8.3% (" in late.words(model)

    assert late.prevalence(model) is None
    for _ in range(9):
        read(Sequence.T2, Label.GLIOMA)
    assert PublishedField.of(clinic.site.database).prevalence(model) == pytest.approx(10 / 21)
