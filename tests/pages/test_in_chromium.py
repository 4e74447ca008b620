from playwright.sync_api import expect

from tests.builders import PASSWORD, sample_png
from tests.pages.driving import create_admin, expect_heading, expect_slice, expect_text, upload
from tests.server import serve

MARKUP = "![x](http://127.0.0.1:1/x.png) <b>bold</b> **not bold**"


def test_from_upload_to_report_to_admin_review_across_a_restart(visit, tmp_path):
    with serve(tmp_path) as server:
        page = visit(server.url)
        upload(page, {"slice.png": sample_png(), "**cut**.png": sample_png()[:500]})
        expect_heading(page, "No lesion marked")
        expect_text(page, "**cut**.png: the picture is cut short or damaged")
        for text in (
            "uncalibrated, not a probability",
            "One slice only",
            "Not real-world accuracy",
        ):
            expect_text(page, text)
        expect_slice(page, 0)

        page.get_by_text("Report Incorrect").click()
        page.get_by_text("Missed tumour").click()
        page.get_by_label("Comment (optional)").fill(MARKUP)
        page.get_by_role("button", name="Send report").dblclick()
        expect_text(page, "Report 1 is stored")
        page.reload()
        expect_text(page, "Report 1 is stored: missed tumour")
        expect_text(visit(page.url), "no case of yours")
        expect_text(visit(f"{server.url}/admin"), "Only an admin can review reports")

    with serve(tmp_path) as server:
        admin = visit(server.setup_link)
        create_admin(admin)
        for text in ("1 open", "Reported: missed tumour", MARKUP):
            expect_text(admin, text)
        expect_heading(admin, "No lesion marked")
        expect_slice(admin, 0)
        admin.get_by_role("button", name="Confirm", exact=True).click()
        expect_text(admin, "No open reports")
        admin.get_by_role("tab", name="Counts").click()
        row = admin.get_by_role("row").filter(has_text="missed tumour")
        expect(row.get_by_role("cell")).to_have_text(["missed tumour", "0", "1", "0"])

        admin.get_by_role("button", name="Sign out").click()
        admin.get_by_role("link", name="Sign in").click()
        admin.get_by_label("Name").fill("admin")
        admin.get_by_label("Password").fill(PASSWORD)
        admin.get_by_role("button", name="Sign in").click()
        expect_text(admin, "Signed in as admin")
        expect_heading(visit(server.setup_link), "This link no longer works")


def test_the_sample_can_be_analysed_as_another_sequence(visit, server):
    page = visit(server.url)
    page.get_by_role("button", name="Try the built-in sample").click()
    expect_heading(page, "No lesion marked")
    page.get_by_text("DWI", exact=True).click()
    expect_heading(page, "No model covers this sequence")
    expect_text(page, "Report Incorrect")
