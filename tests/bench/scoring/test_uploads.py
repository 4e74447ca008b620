import io
import tempfile
import zipfile

import numpy as np
import pytest

from candidscan.bench.running.jobs import Workers
from candidscan.bench.scoring.evaluate import Options
from candidscan.bench.scoring.inputs.sources import Layout
from candidscan.bench.scoring.uploads import audit as auditing
from candidscan.bench.scoring.uploads.choices import Columns, Upload
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from tests.builders import picture_bytes, zip_bytes
from tests.tables import square, workbook_bytes

MASK = picture_bytes(square(4, 4, 8))
GOOD = {
    "study/Manifest.csv": "case_id,image,mask\na,a.png,a.png\nb,a.png,a.png",
    "study/model/predictions.csv": "case_id,mask\na,..\\a.png\nb,gone.png",
    "study/a.png": MASK,
    "__MACOSX/study/._Manifest.csv": "",
}


def uploaded(*files):
    return Upload.of(
        [InputFile.from_bytes(name, x.encode() if isinstance(x, str) else x) for name, x in files]
    )


def as_likely(upload, **options):
    request = auditing.Request(upload, upload.reference, (*upload.predictions,), Options(**options))
    return auditing.audit(request, Workers())


def audit(files, **options):
    return as_likely(uploaded(("up.zip", zip_bytes(files))), **options)


def array_bytes(save, *arrays, **named):
    save(content := io.BytesIO(), *arrays, **named)
    return content.getvalue()


def test_a_zip_is_scored_and_never_lies_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))  # so that any use fails
    audited = audit(GOOD)
    assert audited.files["cases.csv"].splitlines()[1].startswith(b"a,a,1.0")
    assert audited.report.problems[0].cause.startswith("study/model/gone.png: cannot be opened")
    assert not any(b"candidscan-memory" in content for content in audited.files.values())
    assert zipfile.ZipFile(io.BytesIO(audited.archive)).namelist() == list(audited.files)


def test_yolos_folders_are_told_apart_and_scored():
    line = "0 0.5 0.5 0.25 0.25"
    reference = {"labels/a.txt": line, "images/a.png": MASK, "images/b.png": MASK}
    upload = uploaded(
        ("set.zip", zip_bytes(reference | {"data.yaml": "names: [glioma]"})),
        ("predict/labels/a.txt", f"{line} 0.9"),
        ("upload.zip", zip_bytes({"predict2/labels/b.txt": f"{line} 0.4"})),
    )
    assert upload.reference == "set/labels/"
    first, second = as_likely(upload).report.by_case.models
    assert (first.name, second.name) == ("predict/labels", "predict2/labels")
    assert [(x.classes[0].name, x.classes[0].tp) for x in (first, second)] == [
        ("glioma", 1),
        ("glioma", 0),
    ]


def test_polygons_of_one_picture_are_not_taken_for_one_file():
    line = "0 0.2 0.2 0.6 0.2 0.6 0.6"
    report = as_likely(uploaded(("labels/a.txt", line), ("predict/a.txt", f"{line} 0.9"))).report
    assert "dice" in report.by_case.metrics
    assert "own file" not in " ".join(report.notes)


def test_arrays_and_folders_of_masks_are_found_by_their_names():
    arrays = [(f"y_{x}.npy", array_bytes(np.save, [0, 1, 1])) for x in ("pred", "true")]
    assert as_likely(uploaded(*arrays)).report.by_case.confusion.counts == [[1, 0], [0, 2]]
    masks = uploaded(("gt.zip", zip_bytes({"a.png": MASK})), ("predicted/a.png", MASK))
    assert as_likely(masks).files["cases.csv"].splitlines()[1].startswith(b"a,a,1.0")


def test_a_tables_columns_are_proposed_by_their_names():
    table = "Subject,Label,Prediction,net prob a,net prob b,p value\ns,a,a,1,0,1"
    columns = uploaded(("predictions.csv", table)).columns("predictions.csv")
    assert (columns.patient, columns.truth) == ("subject", "label")
    assert (columns.predictions, columns.score_groups) == (["prediction"], ["net_prob_*"])
    assert Columns(["y_true", "gt"]).truth is None


def test_a_table_of_labels_may_name_pictures_that_are_elsewhere():
    tables = {"manifest.csv": "case_id,image,label\na,/home/a.png,glioma"}
    assert not audit(tables | {"predictions.csv": "case_id,label\na,none"}).report.problems


def test_one_table_or_array_reads_no_file_of_the_server(tmp_path):
    (outside := tmp_path / "outside.png").write_bytes(MASK)
    layout = Layout(truth_column="y", prediction_columns=("a",))
    with pytest.raises(UnreadableError, match="leads out of the upload"):
        as_likely(uploaded(("t.csv", f"y,a\n{outside},{outside}")), layout=layout)
    arrays = array_bytes(np.savez, y=[str(outside)], a=[str(outside)])
    (problem,) = as_likely(uploaded(("t.npz", arrays)), layout=layout).report.problems
    assert "cannot be opened" in problem.cause


@pytest.mark.parametrize("path", ["{outside}", "../../../../outside.png"])
@pytest.mark.parametrize(
    "table",
    [
        ("study/Manifest.csv", "case_id,image\na,{}"),
        ("study/Manifest.csv", "case_id,image,uncertain\na,a.png,{}"),
        ("study/model/predictions.csv", "case_id,mask\na,{}"),
        ("against.csv", "case_id,mask\na,{}"),
        ("against.csv", "case_id,pred_mask\na,{}"),
    ],
)
def test_no_path_leads_out_of_the_zip(path, table, tmp_path):
    (outside := tmp_path / "outside.png").write_bytes(MASK)
    with pytest.raises(UnreadableError, match="leads out of the upload"):
        audit(GOOD | {table[0]: table[1].format(path.format(outside=outside))})


def test_a_member_is_never_written_outside(tmp_path):
    with pytest.raises(UnreadableError, match="leads out of the upload"):
        audit(GOOD | {str(tmp_path / "written.png"): MASK})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": MASK}, "up.zip: it holds no table"),
        (GOOD | {"study/Manifest.csv": "id,file"}, "^study/Manifest.csv: no header row"),
    ],
)
def test_a_wrong_zip_gets_its_cause(files, message):
    with pytest.raises(UnreadableError, match=message):
        audit(files)


def test_nothing_is_guessed_or_dropped_where_two_files_are_alike():
    assert uploaded(("up.zip", zip_bytes(GOOD | {"manifest.xlsx": ""}))).reference is None
    twins = uploaded(*[("upload.zip", zip_bytes({"masks/a.png": MASK}))] * 2)
    assert {"masks/", "upload/masks/"} <= set(twins.choices)
    with pytest.raises(UnreadableError, match="two files have this name"):
        uploaded(*[("masks/a.png", MASK)] * 2)


def test_every_table_may_be_a_workbook_and_an_unused_one_is_named():
    table = workbook_bytes([["case_id", "mask"], ["a", "a.png"]])
    names = ("Manifest.XLSX", "predictions.xlsx", "against.xlsx", "notes.xlsx")
    audited = audit(dict.fromkeys(names, table) | {"a.png": MASK})
    assert audited.files["cases.csv"].splitlines()[1].startswith(b"a,a,1.0")
    assert audited.report.against == "against.xlsx"
    assert "Uploaded tables that are not used: “notes.xlsx”." in audited.report.notes


def test_the_scans_are_not_needed():
    files = {
        "manifest.csv": "case_id,image,mask,label,pixel_mm\na,a.png,m.png,,2\nb,b.png,,none,2",
        "predictions.csv": "case_id,mask\na,p.png\nb,p.png",
        "m.png": MASK,
        "p.png": picture_bytes(square(8, 4, 8)),
    }
    whole, bare = audit(files | {"a.png": MASK, "b.png": MASK}), audit(files)
    some = audit(files | {"a.png": MASK})
    assert bare.files["cases.csv"] == whole.files["cases.csv"]
    assert bare.files["cases.csv"].splitlines()[1].startswith(b"a,a,0.5")
    assert some.report.by_case == whole.report.by_case
    assert bare.report.problems == []
    assert str(*some.report.problems).startswith("b: b.png: there is no such file")


def test_an_unreadable_mask_is_not_called_a_missing_outline():
    files = {"manifest.csv": "case_id,mask,label\na,gone.png,glioma", "a.png": MASK}
    reading = " ".join(audit(files | {"predictions.csv": "case_id,mask\na,a.png"}).report.reading)
    assert ("cannot be read: 1 case" in reading, "for want of" in reading) == (True, False)


def test_advice_names_the_callers_own_controls():
    names = {"--negative": "“More labels”"}
    tables = dict.fromkeys(("manifest.csv", "predictions.csv"), "case_id,label\na,x\nb,y")
    with pytest.raises(UnreadableError, match="means no tumour in “More labels”, or put none"):
        audit(tables, option_names=names)
    tables = {name: f"{text}\nc,z" for name, text in tables.items()}
    assert "name it in “More labels”" in audit(tables, option_names=names).body
