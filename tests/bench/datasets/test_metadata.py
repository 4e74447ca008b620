import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from candidscan.bench.datasets.metadata.fields import FIELDS
from candidscan.bench.datasets.metadata.llm import supported_statements
from candidscan.bench.datasets.metadata.rules import extract_by_rules
from candidscan.experiments.datasets.metadata import SYNTHETIC_REPORTS
from tests.command_line import run
from tests.tables import read_csv, write_csv


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("55 y/o WF with pain.", {"age": "55", "sex": "F", "race": "White"}),
        ("Forty-two year old man, 25 pack years.", {"age": "42", "sex": "M"}),
        ("A 6 month-old girl.", {"age": "0.5", "sex": "F"}),
        ("His 70-year-old mother is well. He is 40 years old.", {"age": "40", "sex": "M"}),
        ("A 3 year history of white matter disease. 5 mm lesion. Seizures since age two.", {}),
        (
            "CT without contrast, 1,25 mm slices",
            {"contrast_phase": "non-contrast", "slice_thickness_mm": "1.25"},
        ),
        ("MRI without and with contrast.", {"contrast_phase": "enhanced"}),
    ],
)
def test_the_rules_give_what_is_stated_with_its_words(report, expected):
    found = extract_by_rules(report)
    assert {field: each.value for field, each in found.items()} == expected
    assert all(each.words in report for each in found.values())


def test_the_rules_reach_95_percent_where_the_text_states_the_value(corpus, tmp_path):
    run("study", "metadata", corpus / "reports/reports.csv", "--out", tmp_path)
    rows = [
        row
        for row in read_csv(tmp_path / "summary.csv")
        if (row["texts"], row["group"], row["measure"]) == ("held out", "all", "right where stated")
    ]
    assert {row["field"]: float(row["value"]) >= 0.95 for row in rows} == {"age": True, "sex": True}


@pytest.mark.parametrize("row", read_csv(SYNTHETIC_REPORTS), ids=lambda row: row["report_id"])
def test_the_rules_read_each_synthetic_report(row):
    found = {field: each.value for field, each in extract_by_rules(row["report"]).items()}
    assert found == {field: row[field] for field in FIELDS if row[field]}


def test_a_manifest_is_filled_and_keeps_its_own_cells_but_not_the_text(tmp_path):
    cases = [
        {"case_id": name, "patient_id": name[0], "image": "a.png", "sex": sex}
        for name, sex in (("a1", ""), ("a2", "male"), ("b1", ""))
    ]
    reports = write_csv(tmp_path / "r.csv", [{"patient_id": "a", "report": "Jo Roe,\n60 yo woman"}])
    manifest, out = write_csv(tmp_path / "m.csv", cases), tmp_path / "new/m.csv"
    result = run("extract", reports, "--into", manifest, "--out", out)
    assert [(row["image"], row["age"], row["age_words"], row["sex"]) for row in read_csv(out)] == [
        ("../a.png", "60", "60 yo", "F"),
        ("../a.png", "60", "60 yo", "male"),
        ("../a.png", "not stated", "not stated", "not stated"),
    ]
    assert "line 3: sex stays male; the report says F" in result.stderr
    assert [path.name for path in out.parent.iterdir()] == ["m.csv"]
    assert "Roe" not in out.read_text()


def test_a_reworded_quote_supports_a_number_only_if_the_report_has_it():
    reply = '{"age": [82, "82 y/o"], "sex": ["M", "male"], "slice_thickness_mm": [2, "2 mm"]}'
    found = supported_statements(reply, "An 82-year-old female, 2.5 mm slices.")
    assert {field: each.words for field, each in found.items()} == {"age": "82-year-old"}


@pytest.fixture
def endpoint():
    """Answers in the OpenAI format with the next of `replies`, and refuses when none is left."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.append((self.headers["Authorization"], body["messages"][-1]["content"]))
            self.send_response(200 if server.replies else 400)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            message = {"content": server.replies.pop(0) if server.replies else ""}
            choice = {"message": message, "finish_reason": server.ending}
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.replies, server.ending = [], [], "stop"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_models_claims_need_their_words_and_a_broken_run_resumes(endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another host")
    reports = write_csv(tmp_path / "r.csv", [{"report": "A lady of sixty."}, {"report": "Cough."}])
    url = f"http://127.0.0.1:{endpoint.server_port}/v1"
    command = (
        "extract",
        reports,
        "--out",
        tmp_path / "o.csv",
        "--llm-url",
        url,
        "--llm-model",
        "m",
    )
    claims = {"age": [60, "of Sixty"], "sex": ["cat", "lady"], "race": ["Asian", "Asian"]}
    endpoint.replies.append(f"```json\n{json.dumps(claims)}\n```")
    broken = run(*command)
    assert (broken.exit_code, "gave no answer" in broken.stderr) == (1, True)
    endpoint.replies.append("{}")
    assert run(*command).exit_code == 0
    first, second = read_csv(tmp_path / "o.csv")
    assert (first["age"], first["sex"], first["race"]) == ("60", "not stated", "not stated")
    assert set(second.values()) == {"not stated"}
    assert endpoint.asked == [
        ("Bearer none", text) for text in ("A lady of sixty.", "Cough.", "Cough.")
    ]


@pytest.mark.parametrize(
    ("reply", "ending", "cause"),
    [
        ('{"age": [60, "sixty"], "sex": ["F", "la', "length", "was cut off"),
        ("<think>If nothing is stated I reply {} but", "length", "was cut off"),
        ("I cannot say.", "stop", "was cut off or is not JSON"),
        (None, "stop", "is empty"),
    ],
)
def test_an_unusable_reply_is_named_and_asked_again(reply, ending, cause, endpoint, tmp_path):
    reports = write_csv(tmp_path / "r.csv", [{"report": "A lady of sixty."}, {"report": "Cough."}])
    model = (f"--llm-url=http://127.0.0.1:{endpoint.server_port}/v1", "--llm-model=m")
    endpoint.replies, endpoint.ending = [reply, "{} That is", '{"Sex": ["F", "lady"]}'], ending
    result = run("extract", reports, "--out", out := tmp_path / "o.csv", *model)
    assert (result.exit_code, f"line 2: the model's reply {cause}" in result.stderr) == (1, True)
    assert [row["sex"] for row in read_csv(out)] == ["", "not stated"]
    assert run("extract", reports, "--out", out, *model).exit_code == 0
    assert [row["sex"] for row in read_csv(out)] == ["F", "not stated"]
