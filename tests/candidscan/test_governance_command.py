import json

import pypdf
import pytest

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.policy import Policies
from candidscan.settings import Settings
from tests.command_line import json_lines, run
from tests.governed import NEW, Ledger, a_month

MARKUP = "<b>not bold</b> & <img src='x'/>"


@pytest.fixture(autouse=True)
def _new_site(tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CANDIDSCAN_DATABASE_URL", "")


def pages_of(pdf):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(pdf).pages]


def test_an_empty_site_gives_zeros_and_a_pdf_that_says_so(tmp_path):
    (line,) = json_lines(run("review", "report", "--json", "--out", tmp_path))
    assert set(line["studies"].values()) == {0}
    assert json_lines(run("review", "report", "--json", "--counts-only")) == [
        {"studies": line["studies"]}
    ]
    (page,) = pages_of(next(tmp_path.glob("governance-start-to-*.pdf")))
    assert "No study was received." in page
    assert "This site has set no acceptance limits" in page
    assert "imulated" not in page


def test_a_model_is_named_without_its_version_and_an_unknown_one_is_refused():
    ledger = Ledger(Settings().open_database())
    for version in ("acme 1", "acme 2"):
        ledger.add(2, manual=True, shadows={version: "tumour"})
    ledger.add(manual=True)
    ledger.store()
    result = run("review", "report", "--model", "acme")
    words = " ".join(result.stdout.split())
    assert "2 of 2 studies while it was in use. Another version answered 2 more." in words
    assert "These figures are of acme 2. Counted apart: acme 1." in result.stderr
    (empty,) = json_lines(run("review", "report", "--model", "acme 1", "--to=2020-01-01", "--json"))
    assert (empty["model"]["name"], empty["model"]["studies"]["answered"]) == ("acme 1", 0)
    unknown = run("review", "report", "--model", "other")
    assert (unknown.exit_code, "These have: acme 1, acme 2" in unknown.stderr) == (1, True)


def test_the_text_the_json_and_the_pdf_tell_one_story(tmp_path):
    database = Settings().open_database()
    ledger = Ledger(database)
    ledger.add(10, outcome="failed", reasons=[MARKUP])
    a_month(ledger, 400)
    ledger.store()
    Policies(database).change(OPERATOR, simulated=True, limit_field_error=0.01, limit_failed=0.2)
    result = run("review", "report", "--from", "2026-03-01", "--to", "31.3.2026", "--out", tmp_path)
    (file,) = tmp_path.glob("simulated-governance-2026-03-01-to-2026-03-31-made-*.json")
    report, pages = json.loads(file.read_text()), pages_of(file.with_suffix(".pdf"))
    error = report["field_accuracy"]["overall"]["error"]
    for text in (pages[0], " ".join(result.stdout.split())):
        assert "1 March 2026 to 31 March 2026 (UTC)" in text
        assert "410 studies received" in text
        assert "2 acceptance limits: 1 met, 1 missed" in text
        assert f"{error['value']:.1%} ({error['low']:.1%} to {error['high']:.1%})" in text
        assert f"scanner “{NEW}” rose from 0% to 100%" in text
        assert "Simulated site." in text
    assert MARKUP in pages[1]
    assert all("SIMULATED" in page and "Not a medical device." in page for page in pages)


@pytest.mark.parametrize(
    "options",
    [("--from", "03/04/2026"), ("--time-zone", "Mars/Olympus"), ("--counts-only", "--out", "x")],
)
def test_a_wrong_option_is_refused_before_anything_is_made(options, tmp_path):
    result = run("review", "report", "--json", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert not (tmp_path / "home").exists()
