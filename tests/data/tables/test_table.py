import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.cells import parse_number
from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.tables.table import read_table


def first_row(tmp_path, *cells):
    (tmp_path / "t.csv").write_text("x;y\n" + ";".join(cells), "utf-8")
    return read_table(tmp_path / "t.csv", ["x", "y"])[0]


@pytest.mark.parametrize(
    ("cell", "beside", "value"),
    [
        ("1,016", "0,5", 1.016),
        ("1.016", "", 1.016),
        ("0,938", "", 0.938),
        ("1,0160", "", 1.016),
        ("1,016.5", "", 1016.5),
        ("1.016,5", "", 1016.5),
        ("1\u202f016", "", 1016),
        ("\u22121,5", "", -1.5),
    ],
)
def test_a_number_is_read_where_its_marks_are_certain(tmp_path, cell, beside, value):
    assert first_row(tmp_path, cell, beside).number("x") == value


@pytest.mark.parametrize(("cell", "beside"), [("1,000", ""), ("1,000", "0.5"), ("1.000", "0,5")])
def test_what_may_be_one_or_a_thousand_is_refused_unless_it_is_a_share(tmp_path, cell, beside):
    row = first_row(tmp_path, cell, beside)
    with pytest.raises(UnreadableError, match=f"line 2: x is '{cell}'.*write 1000 or 1.0000"):
        row.number("x")
    assert row.share("x") == 1


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_the_same_in_each_countrys_marks(hundredths, marks):
    typed = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(typed) == hundredths / 100


@pytest.mark.parametrize(
    "text",
    [
        "```csv\nx,y\n1,2\n```",
        "x,y\n1,2\n```\n",
        "Here it is:\n~~~\nx,y\n1,2\n~~~\nAnything else?",
        "```csv,\nx,y\n1,2\n```,",
        "| x | y |\n|---|:---:|\n| 1 | 2 |",
    ],
)
def test_markdown_around_a_table_is_no_row(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert [row.cells for row in read_table(tmp_path / "t.csv", ["x"])] == [{"x": "1", "y": "2"}]


def test_a_written_cell_holds_no_control_character_and_starts_no_formula(tmp_path):
    write_table(tmp_path / "t.csv", ["x"], [{"x": "\x00=1+1\x1b[2J"}])
    assert (tmp_path / "t.csv").read_text().splitlines() == ["x", "' =1+1 [2J"]


def sheet(name, *rows):
    def cell(value):
        if str(value).startswith("="):
            return f'<table:table-cell table:formula="of:{value}"/>'
        if isinstance(value, str):
            return f"<table:table-cell><text:p>{value}</text:p></table:table-cell>"
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    return f'<table:table table:name="{name}">{body}</table:table>'


@pytest.fixture(scope="module")
def saved_by_libreoffice(tmp_path_factory):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice Calc is not installed")
    folder = tmp_path_factory.mktemp("workbooks")
    cases = sheet(
        "Cases",
        ["Exported cases"],
        [""],
        ["Case ID", "Pixel mm", "Label", "P"],
        [17, 1.016, "Gliom ü", "=0.1+0.2"],
        ["007", 2, "=NA()", 1],
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.{2 * (name == "of")}"'
        for name in ("office", "table", "text", "of")
    )
    (folder / "cases.fods").write_text(
        f'<?xml version="1.0" encoding="UTF-8"?><office:document {spaces} '
        'office:mimetype="application/vnd.oasis.opendocument.spreadsheet">'
        f"<office:body><office:spreadsheet>{sheet('Notes', ['Label'], ['Read me'])}{cases}"
        "</office:spreadsheet></office:body></office:document>",
        "utf-8",
    )
    for kind in ("xlsx", "xls", "ods"):
        own_profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        command = ["soffice", own_profile, "--headless", "--convert-to", kind, "cases.fods"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_workbook_reads_like_its_csv(saved_by_libreoffice, kind):
    rows = read_table(saved_by_libreoffice / f"cases.{kind}", ["case_id"])
    assert [
        (
            row.line,
            row.text("case_id"),
            row.number("pixel_mm"),
            row.word("label"),
            row.share("p"),
        )
        for row in rows
    ] == [(4, "17", 1.016, "gliom ü", 0.3), (5, "007", 2, "", 1)]


def test_a_workbook_with_two_fitting_sheets_names_both(saved_by_libreoffice):
    with pytest.raises(UnreadableError, match="'Notes' and 'Cases' each hold a table"):
        read_table(saved_by_libreoffice / "cases.xlsx", ["label"])


def test_a_damaged_workbook_is_named(tmp_path):
    (tmp_path / "cases.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(UnreadableError, match="cannot be read as a workbook"):
        read_table(tmp_path / "cases.xlsx", ["case_id"])
