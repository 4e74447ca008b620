import tempfile

import pytest

from candidscan.bench.running.jobs import Workers
from candidscan.bench.scoring.evaluate import Options
from candidscan.bench.scoring.evaluation_report.archive import evaluate_zip
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from tests.builders import picture_bytes, zip_bytes
from tests.tables import square

MASK = picture_bytes(square(4, 4, 8))
GOOD = {
    "study/Manifest.csv": "case_id,image,mask\na,a.png,a.png\nb,a.png,a.png",
    "study/model/predictions.csv": "case_id,mask\na,..\\a.png\nb,gone.png",
    "study/a.png": MASK,
    "__MACOSX/study/._Manifest.csv": "",
}


def audit(files):
    return evaluate_zip(InputFile.from_bytes("up.zip", zip_bytes(files)), Options(), Workers())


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
        (GOOD | {"study/Manifest.csv": "id,file"}, "^study/Manifest.csv: no header row"),
    ],
)
def test_a_wrong_zip_gets_its_cause(files, message):
    with pytest.raises(UnreadableError, match=message):
        audit(files)
