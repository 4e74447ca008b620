import tempfile

import pytest

from candidscan.bench.running.jobs import Workers
from candidscan.bench.scoring.evaluate import Options
from candidscan.bench.scoring.evaluation_report.archive import evaluate_zip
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


def audit(files, **options):
    upload = InputFile.from_bytes("up.zip", zip_bytes(files))
    return evaluate_zip(upload, Options(**options), Workers())


def test_a_zip_is_scored_and_neither_kept_nor_located(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    audited = audit(GOOD)
    assert audited.files["cases.csv"].splitlines()[1].startswith(b"a,a,1.0")
    assert audited.report.problems[0].cause.startswith("study/model/gone.png: cannot be opened")
    assert not any(tmp_path.name.encode() in content for content in audited.files.values())
    assert list(tmp_path.iterdir()) == []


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
    with pytest.raises(UnreadableError, match="leads out of the zip"):
        audit(GOOD | {table[0]: table[1].format(path.format(outside=outside))})


def test_a_member_is_never_written_outside(tmp_path):
    with pytest.raises(UnreadableError, match="leads out of the zip"):
        audit(GOOD | {str(tmp_path / "written.png"): MASK})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": MASK}, "up.zip: it holds no manifest.csv"),
        (GOOD | {"predictions.csv": ""}, "2 files named predictions.csv"),
        (GOOD | {"manifest.xlsx": ""}, "2 files named Manifest.csv or manifest.xlsx"),
        (GOOD | {"against.json": ""}, "against.json is no CSV table or workbook"),
        (GOOD | {"study/Manifest.csv": "id,file"}, "^study/Manifest.csv: no header row"),
    ],
)
def test_a_wrong_zip_gets_its_cause(files, message):
    with pytest.raises(UnreadableError, match=message):
        audit(files)


def test_every_table_may_be_a_workbook_and_an_unused_one_is_named():
    table = workbook_bytes([["case_id", "mask"], ["a", "a.png"]])
    names = ("Manifest.XLSX", "predictions.xlsx", "against.xlsx", "against-2.xlsx")
    audited = audit(dict.fromkeys(names, table) | {"a.png": MASK})
    assert audited.files["cases.csv"].splitlines()[1].startswith(b"a,a,1.0")
    assert audited.report.against == "against.xlsx"
    assert "Tables in the zip that are not used: “against-2.xlsx”." in audited.report.notes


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
