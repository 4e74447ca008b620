import json

from playwright.sync_api import expect

from candidscan.models.bundle import CARD_FILE, SHIPPED, TUMOUR, Bundle
from tests.pages.driving import download, expect_heading, expect_text
from tests.server import serve

CHARTS = {
    "Subgroups": "Group (patients)",
    "Reliability": "Answers that were right",
    "Risk and coverage": "Answers kept (coverage)",
    "Whole study": "every mark of both",
    "Location": "Share of cases",
    "Damaged images": "Share of slices, or Dice",
    "Other diseases": "no lesion marked",
    "Shortcuts": "Share of test slices",
    "Leakage": "patients apart",
    "Transfer": "pooled, hybrid",
    "Ablation": "pooled, full",
}


def test_anyone_can_read_the_whole_page_and_download_its_evidence(visit, tmp_path):
    card = Bundle.open(SHIPPED / TUMOUR).card
    written = json.loads((SHIPPED / TUMOUR / CARD_FILE).read_bytes())
    accuracy = next(metric for metric in card.metrics if metric.key == "cheng_type_accuracy")
    with serve(tmp_path, workers=0, CANDIDSCAN_PUBLIC_URL="http://127.0.0.1") as server:
        expect_text(visit(server.url), "Sign in to analyse a scan")
        page = visit(f"{server.url}/transparency")
        expect_text(page, "No field accuracy has been measured yet")
        row = page.get_by_role("row").filter(has_text="Type named correctly").first
        expect(row).to_contain_text(f"{accuracy.value:.1%}")
        expect_heading(page, "How to read each metric")
        page.get_by_role("radio", name="Input check").click()
        expect_text(page, "Runs first on every upload")

        page.get_by_role("tab", name="Why results are lower").click()
        expect_heading(page, "Why real-world results are lower")
        page.get_by_role("tab", name="Learned and next").click()
        expect_heading(page, "What we have learned from real uploads")
        page.get_by_role("tab", name="Charts").click()
        for chart, drawn in CHARTS.items():
            page.get_by_role("radio", name=chart, exact=True).click()
            expect(page.locator(".js-plotly-plot", has_text=drawn)).to_be_visible()

        page.get_by_role("tab", name="Downloads").click()
        assert json.loads(download(page, "tumour-card.json")) == written
        assert server.ask("/evidence/stress_cases.csv.gz").body.startswith(b"\x1f\x8b")
        assert server.ask("/evidence/candidscan.db").status == 404
        assert "Traceback" not in server.log.read_text()
