import pytest

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import read_manifest, read_manifests


def read(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    return [(c.case_id, c.image.name, c.pixel_mm, c.age) for c in read_manifest(tmp_path / "m.csv")]


@pytest.mark.parametrize(
    "text",
    [
        "case_id,image,pixel_mm,age\n007,a.png,0.5,\n",
        "\ufeffCase ID;Image;Pixel mm;AGE\r\n007;a.png;0,5;n/a\r\n",
        "My cases\n\ncase_id\timage\tpixel_mm\tage\n\n007\tx\\a.png\t0.5 mm\n\t\t\t\n",
        'image , case_id,pixel_mm\n "a.png", 007 ,.5',
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("007", "a.png", 0.5, None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,file\n1,a.png", "no header row"),
        ("case_id,image\n", "no cases"),
        ("case_id,image\n1,a.png\n1,b.png", "'1' stands in 2 rows"),
        ("case_id,image,pixel_mm\n1,a.png,0,5", "line 2 has more cells"),
        ("case_id,image,pixel_mm\n1,a.png,0", "line 2: pixel_mm is '0'"),
        ("case_id,image\n1,", "line 2 has no image"),
        ("case_id,image,mask\n1,#N/A,a.png", "line 2 has no image"),
        ("case_id,image,label\n1,a.png,#REF!", "line 2: label is '#REF!'"),
        ("case_id,image,patient_id\n1,a.png,1.23457E+15", "a spreadsheet shortened it"),
        ('case_id,image,note\n1,a.png,"big\n2,b.png,\n', "a quote in line 2 is never closed"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(tmp_path, text)


def test_words_are_read_as_meant_while_ids_and_paths_stay_as_typed(tmp_path):
    name = "Zu\u0308rich"
    table = (
        f"case_id,image,patient_id,label,age\n{name},{name}.png,{name},\uff27lioma.,\uff16\uff11"
    )
    (tmp_path / "m.csv").write_text(table, "utf-8")
    (case,) = read_manifest(tmp_path / "m.csv")
    assert (case.patient_id, case.label, case.age) == ("Z\xfcrich", "glioma", 61)
    assert (case.case_id, case.image.stem) == (name, name)


@pytest.mark.parametrize("mark", ["#N/A", "NA", "n.a.", "<NA>", "NaN", "NULL", "#NV", "?", "."])
def test_a_mark_for_a_missing_value_is_no_class_patient_series_or_file(tmp_path, mark):
    row = f"a,a.png{f',{mark}' * 5}"
    (tmp_path / "m.csv").write_text(f"case_id,image,label,patient_id,series_id,mask,age\n{row}")
    (case,) = read_manifest(tmp_path / "m.csv")
    assert (case.label, case.patient_id, case.text("series_id")) == ("", "a", "")
    assert (case.mask, case.age) == (None, None)


def test_none_is_a_label_but_no_patient(tmp_path):
    (tmp_path / "m.csv").write_text("case_id,label,patient_id\na,None,None")
    (case,) = read_manifest(tmp_path / "m.csv", needs_images=False)
    assert (case.label, case.patient_id, case.has_image) == ("none", "a", False)


def test_a_patient_is_the_same_in_any_letter_case_and_each_row_keeps_its_spelling(tmp_path):
    (tmp_path / "a.csv").write_text("case_id,image,patient_id\n1,a.png,p1\n2,b.png,P1\n")
    (tmp_path / "b.csv").write_text("case_id,image,patient_id\n3,c.png,P1\n4,d.png,P2\n5,e.png,\n")
    cases = read_manifests([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert [case.patient_id for case in cases] == ["p1", "p1", "p1", "P2", "5"]
    assert [case.cells["patient_id"] for case in cases[:3]] == ["p1", "P1", "P1"]
