import pytest

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Label
from candidscan.models.description import Description

USUAL = "name: net\nsequences: t1c\ntest_tier: external\ntest_data: ours\n"


def read(text):
    return Description.parse("net.yaml", text.encode())


@pytest.mark.parametrize(
    ("kind", "written", "labels"),
    [
        ("classifier", "{glioma_tumor: glioma, no_tumor: none}", ("glioma", "none")),
        ("classifier", "{no: None, yes: Tumor}", ("none", "tumour")),
        ("classifier", "[no, yes]", ("none", "tumour")),
        (
            "classifier",
            "[Metastasis, notumor, pituitary tumor]",
            ("Metastasis", "none", "pituitary"),
        ),
        ("classifier", "{mets: metastasis, abscess: }", ("metastasis", "abscess")),
        ("segmenter", "{4: core, 0: none, 2: whole}", ("none", "whole", "core")),
        ("segmenter", "[TC, WT, ET]", ("core", "whole", "core")),
    ],
)
def test_labels_are_mapped_to_ours_or_kept(kind, written, labels):
    described = read(f"{USUAL}kind: {kind}\nlabels: {written}")
    assert described.labels == labels
    assert all(isinstance(name, Label) == (name in list(Label)) for name in described.labels)
    assert Description.model_validate_json(described.model_dump_json()) == described


@pytest.mark.parametrize("labels", ["[0, 1]", "[nonee, glioma]", "['![a](b)']", "[core, glioma]"])
def test_a_name_that_could_be_misread_must_be_mapped(labels):
    with pytest.raises(UnreadableError, match=r"labels: .*map"):
        read(f"{USUAL}kind: segmenter\nlabels: {labels}")


def test_every_wrong_field_is_named_at_once():
    wrong = {"name": "gate", "sequences": "other", "labels": "none", "size_px": "big"}
    wrong |= {"activation": "softmax", "axes": "RLS", "treshold": 0.6, "std": 0}
    with pytest.raises(UnreadableError, match="is it threshold") as raised:
        read("kind: detector\n" + "".join(f"{name}: {value}\n" for name, value in wrong.items()))
    named = {fault.partition(":")[0] for fault in raised.value.cause.split("; ")}
    assert named == {*wrong, "test_tier", "test_data"}


def test_an_earlier_description_keeps_the_text_that_its_key_is_the_hash_of():
    stored = (
        '{"name":"net","kind":"segmenter","sequences":["DWI"],"labels":["none","tumour"],'
        '"test_tier":"external","test_data":"ours","size_px":128,"activation":"softmax"}'
    )
    assert Description.model_validate_json(stored).model_dump_json(exclude_defaults=True) == stored
