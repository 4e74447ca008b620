import re

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from candidscan.data.vocabulary import Label
from candidscan.service.vocabulary import ReportKind, Role
from tests.builders import PASSWORD, sample_png, zip_bytes
from tests.pages.accessibility import serious_findings
from tests.pages.driving import (
    click,
    drag,
    expect_slice,
    expect_text,
    upload,
    wait_until_idle,
)
from tests.scripted import SIDE, Clinic
from tests.server import serve

MARKUP = "![x](http://127.0.0.1:1/x.png) **not bold** $x$"
BRIGHT = """
<ir_version: 9, opset_import: ["" : 18]>
bright (float[1, 1, 64, 64] image) => (float[1, 1, 64, 64] scores) {
    is_bright = Greater(image, level)
    scores = Cast <to = 1> (is_bright)
}
"""
OF_BRIGHT = (
    "{name: bright, kind: segmenter, sequences: T1c, labels: tumour, test_tier: external,"
    " test_data: made up}"
)


@pytest.fixture(scope="module")
def clinic(pipeline, tmp_path_factory):
    return Clinic(pipeline, tmp_path_factory.mktemp("clinic"))


@pytest.fixture(scope="module")
def server(clinic):
    with serve(clinic.home) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture
def open_as(clinic, server, visit):
    return lambda who, path: visit(server.url + path, who and clinic.site.logins.start(who))


def test_every_page_against_every_role_and_anothers_case(clinic, server, open_as):
    report = clinic.report(clinic.upload(by=clinic.colleague), by=clinic.colleague)
    case_id = clinic.site.analyses.visible_to(clinic.admin, report.analysis_id).case_id
    pages = {
        "/admin?view=People": (Role.ADMIN, "Make invitation", "Only an admin"),
        "/models": (Role.ADMIN, "Clinicians see these answers", "Only an admin"),
        f"/review?report={report.id}": (Role.REVIEWER, "missed tumour", "Only a reviewer"),
        "/account": (Role.CLINICIAN, "Signed in as", "You are not signed in"),
        "/audit": (Role.CLINICIAN, "Score any model", "Sign in to audit"),
        "/history": (Role.GUEST, "Nothing yet", ""),
        "/transparency": (Role.GUEST, "Blind reads still missing: 50", ""),
        f"/?case={case_id}": (Role.GUEST, "no case of yours", ""),
    }
    for rank, who in enumerate((None, clinic.clinician, clinic.reviewer, clinic.admin)):
        page = open_as(who, "/healthz")
        for path, (role, content, refusal) in pages.items():
            page.goto(server.url + path)
            allowed = rank >= list(Role).index(role)
            expect_text(page, content if allowed else refusal)
            assert allowed or page.get_by_text(content).count() == 0
    clinic.site.erasure.by_code(
        clinic.admin, clinic.site.cases.get(clinic.colleague, case_id).row.code
    )


def test_triage_by_keys_with_a_clash_a_second_read_and_a_bulk_action(clinic, open_as):
    site = clinic.site
    first, second, *rest = (clinic.report(kind=ReportKind.NORMAL_MARKED) for _ in range(4))
    page = open_as(clinic.reviewer, "/review")
    page.get_by_role("button", name="Next").click()
    expect_text(page, f"Report {first.id}: normal tissue marked")
    expect_slice(page, 0)
    clinic.confirm(first, Label.NONE, by=clinic.colleague)
    page.keyboard.press("x")
    expect_text(page, "Nothing was overwritten")
    assert site.reports.numbered(first.id).status == "confirmed"
    expect_text(page, "Reopen")
    page.keyboard.press("n")
    expect_text(page, f"Report {second.id}: normal")
    page.get_by_text("Ask for a blind second read").click()
    expect(page.get_by_role("checkbox", name="Ask for a blind")).to_be_checked()
    page.get_by_role("button", name="Confirm").click()
    expect_text(page, "2 open")

    expect_text(page, f"Report {rest[0].id}: normal")
    wait_until_idle(page)
    page.locator(".dvn-scroller").click(position={"x": 16, "y": 17}, delay=80)
    page.get_by_label("With the 2 ticked").click()
    page.get_by_role("option", name="Dismiss").click()
    click(page, "Apply")
    expect_text(page, "Changed 2 of 2 reports")
    assert {site.reports.numbered(each.id).status for each in rest} == {"dismissed"}

    clinic.set(audit_share=0)
    blind = open_as(clinic.colleague, "/review?view=Blind+reads")
    expect_slice(blind, 0)
    assert not re.search("lesion|normal tissue|Report \\d", blind.locator("body").inner_text())
    blind.get_by_label("Or another diagnosis").click()
    blind.get_by_role("option", name="Metastasis").click()
    click(blind, "Record: Metastasis")
    expect_text(blind, "No blind read is waiting")
    assert site.reports.numbered(second.id).status == "disputed"


def test_an_outline_is_corrected_across_a_reload_and_again_by_its_reviewer(clinic, open_as):
    scan = clinic.scan(slices=9, spacing=(2, 2, 5))
    stored, outlines = clinic.upload(Label.GLIOMA, scan), clinic.site.outlines
    page = open_as(clinic.clinician, f"/?case={stored.case_id}")
    canvas, size = page.locator("canvas"), page.locator(".drawn")
    click(page, "Edit outline")
    expect(size).to_have_text("Model: 11.5 ml")
    click(page, "Remove")
    drag(page, (0, 0))
    expect(size).to_have_text("Not saved: 0.00 ml")
    click(page, "Undo")
    click(page, "Redraw")
    box = canvas.bounding_box()
    px = min(box["width"], box["height"]) / SIDE
    for key, half in (("Home", 2), ("End", 10)):
        canvas.press(key)
        corners = [(x * half * px, y * half * px) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        drag(page, *corners)
    expect(size).to_have_text("Not saved: 17.3 ml")
    for key in ("f", "Control+z"):
        canvas.press(key)
    expect(size).to_have_text("Not saved: 17.3 ml")
    canvas.press("Control+y")
    expect(size).not_to_have_text("Not saved: 17.3 ml")
    filled = size.inner_text()
    page.reload()
    expect(size).to_have_text(filled)
    canvas.press("Control+s")
    expect(size).to_have_text(filled.replace("Not saved", "Version 1"))
    assert serious_findings(page) == []
    first = outlines.mask(stored, 1)
    assert filled == f"Not saved: {first.sum() * 0.02:.1f} ml"
    assert first[2:, 12].sum(axis=1).tolist() == list(range(8, 21, 2))
    assert (first[0].sum(), first[0, 10:14, 10:14].all()) == (16, True)

    report = clinic.report(stored, ReportKind.POOR_OUTLINE)
    page = open_as(clinic.reviewer, f"/review?report={report.id}")
    expect_text(page, "Version 1 by clinician")
    canvas = page.locator("canvas[data-shown]")
    for key in ("End", "e", " ", *["Shift+ArrowRight"] * 20, " ", "x"):
        canvas.press(key)
    page.get_by_role("button", name=re.compile(r"^Confirm\b")).click()
    expect_text(page, f"Report {report.id}: confirmed")
    approved = outlines.approved(stored)
    erased = np.argwhere(first != outlines.mask(stored, approved.number))
    assert (approved.author, set(erased[:, 0])) == ("reviewer", {8})
    assert np.ptp(erased[:, 2]) > np.ptp(erased[:, 1]) > 1


def test_an_admin_turns_a_pattern_into_a_caveat_and_opens_each_section(clinic, open_as):
    clinic.model.embedding = np.ones(384) / 384**0.5
    for _ in range(12):
        clinic.upload(scan=clinic.scan(vendor="GE"))
        clinic.confirm(clinic.report(clinic.upload(Label.GLIOMA)))
    page = open_as(clinic.admin, "/admin?view=Patterns")
    expect_text(page, "Four weeks from")  # the chart loads last, and would close an open list
    wait_until_idle(page)
    page.get_by_label("Look at").click()
    page.get_by_label("Look at").fill("Vendor: unknown")
    page.get_by_role("option", name="Vendor: unknown").click()
    expect(page.get_by_label("Look at")).to_have_value("Vendor: unknown")
    click(page, "Find similar")
    expect_text(page, "similarity 1.00")
    wait_until_idle(page)  # until then, the form also stands where it was
    page.get_by_label("Name, to follow it by").fill("Pictures")
    page.get_by_label("Caveat on new uploads").fill(MARKUP)
    click(page, "Save")
    expect_text(page, "Saved.")
    sections = {
        "Field accuracy": "Reads still owed",
        "Drift": "Share of cases",
        "Audit log": "The latest 500",
    }
    for section, text in (
        sections | {"Settings": "Delete a case", "Overview": "Disk free"}
    ).items():
        page.get_by_role("tab", name=section).click()
        expect_text(page, text)

    uploader = open_as(clinic.clinician, "/")
    uploader.get_by_role("radio", name="For review and training").click()
    expect_text(uploader, "used to train or test a model")
    upload(uploader, {"slice.png": sample_png()})
    expect_text(uploader, f"Seen at this site: {MARKUP}")
    uploader.get_by_role("button", name="Confirm result").click()
    expect_text(uploader, "You confirmed this result")
    uploader.get_by_role("button", name="Kept for review and training").click()
    uploader.get_by_text("For me only").click()
    expect_text(uploader, "Kept for me only")


def test_an_admin_adds_compares_promotes_rolls_back_and_removes_a_model(clinic, open_as, tmp_path):
    def confirm(action, outcome):
        click(page, action)
        click(page, f"Yes, {action.lower()}")
        expect_text(page, outcome)

    apart = {"location": "net.onnx.data", "size_threshold": 0}
    network = onnx.parser.parse_model(BRIGHT)
    network.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([0.9]), "level"))
    onnx.save(network, tmp_path / "net.onnx", save_as_external_data=True, **apart)
    (tmp_path / "net.yaml").write_text(OF_BRIGHT)
    cases = {"a.png": sample_png(), "manifest.csv": "case_id,image,label\n1,a.png,none\n"}
    (tmp_path / "cases.zip").write_bytes(zip_bytes(cases))
    page = open_as(clinic.admin, "/models?view=Add+one")
    for number, name in enumerate(("net.onnx", "net.yaml", "cases.zip", "net.onnx.data")):
        with page.expect_response(re.compile("upload_file")):
            page.locator("input[type=file]").nth(number).set_input_files(tmp_path / name)
        expect(page.get_by_role("button", name=f"Remove {name}", exact=True)).to_be_visible()
    click(page, "Add the model")
    expect_text(page, "Added bright")
    serving, bright = (each.short_name for each in clinic.site.models.all(clinic.admin))
    clinic.set(audit_share=0)
    clinic.shadow(stored := clinic.upload(Label.GLIOMA), bright, "none")
    reader = open_as(clinic.reviewer, "/review?view=Disagreements")
    reader.get_by_role("button", name="No tumour").click()
    expect_text(reader, "No disagreement between models is waiting")

    page.get_by_role("tab", name="All models").click()
    expect_text(page, f"{bright} against {serving}: too few to tell")
    page.get_by_role("link", name="Compare the two").click()
    expect_text(page, f"{bright} was right in 1 and {serving} in 0")
    click(page, f"Open {clinic.site.cases.code_of(stored)}")
    expect_slice(page, 0)
    expect(page.get_by_role("checkbox", name=serving)).to_be_checked()
    page.get_by_role("tab", name="All models").click()
    confirm("Promote", f"{bright} now serves T1c.")
    confirm("Roll back", f"{bright} runs in shadow on T1c.")
    wait_until_idle(page)
    assert serious_findings(page) == []
    confirm("Remove", f"Removed {bright}.")
    assert [each.short_name for each in clinic.site.models.all(clinic.admin)] == [serving]
    clinic.site.erasure.by_code(clinic.admin, clinic.site.cases.code_of(stored))


def test_from_an_invitation_to_a_token_and_a_new_password(clinic, server, open_as, visit):
    admin = open_as(clinic.admin, "/admin?view=People")
    admin.get_by_test_id("stDataFrame").hover()
    expect(admin.get_by_role("button", name="Search")).to_be_visible()
    expect(admin.get_by_role("button", name="Download")).to_have_count(0)
    click(admin, "Make invitation")
    page = visit(admin.locator("code", has_text="/join?token=").inner_text())
    for label, text in {
        "Name": "new",
        "Password, at least": PASSWORD,
        "Password again": PASSWORD,
    }.items():
        page.get_by_label(label).fill(text)
    click(page, "Create account")
    page.get_by_role("link", name="Account").click()
    page.get_by_label("What it is for").fill("script")
    click(page, "Make token")
    client = server.client(page.locator("pre code").inner_text())
    assert client.get("/api/v1/cards").status_code == 200
    page.get_by_role("link", name="Change password").click()
    page.get_by_label("Current password").fill(PASSWORD)
    for label in ("New password", "Password again"):
        page.get_by_label(label).fill("a newer password")
    click(page, "Change password")
    expect_text(page, "Try the built-in sample")
    assert client.get("/api/v1/cards").status_code == 401

    anyone, link = server.client(None), clinic.site.accounts.offer_reset(clinic.admin, "new")
    guesses = [
        anyone.post("/login", data={"name": "new", "password": "a"}).status_code for _ in range(6)
    ]
    assert guesses == [400] * 5 + [429]
    twice = dict.fromkeys(("password", "again"), PASSWORD)
    assert [anyone.post(f"/reset?token={link}", data=twice).status_code for _ in range(2)] == [
        303,
        410,
    ]


def test_the_demo_is_apart_marked_as_simulated_and_publishes_field_accuracy(visit, tmp_path):
    with serve(tmp_path, "--demo", workers=0) as demo:
        page = visit(f"{demo.url}/transparency")
        expect_text(page, "without seeing the model's answer")
        for path in ("/transparency", "/", "/history", "/admin", "/login"):
            page.goto(demo.url + path)
            expect_text(page, "Simulated.")
    assert {path.name for path in tmp_path.iterdir()} == {"demo", "server.log"}
