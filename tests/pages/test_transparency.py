import io
import json
import re
import zipfile
from collections import Counter
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from candidscan.bench.cards.evidence.estimates import Chart, Estimate, Interval
from candidscan.bench.cards.evidence.headline import Hundred
from candidscan.bench.cards.evidence.stored import ALL_STUDIES, FOUND, MARKED
from candidscan.models.bundle import CARD_FILE, SHIPPED, TUMOUR, Bundle
from candidscan.pages.transparency.field import field_figures
from candidscan.pages.widgets.markup import TEMPLATES
from candidscan.review.field_accuracy.accuracy import Accuracy, PublishedField
from candidscan.review.statistics.intervals import Share
from tests.pages.accessibility import LAPTOP, PHONE, scrolls_sideways, serious_findings
from tests.pages.driving import download, expect_text
from tests.server import serve


def test_a_dot_and_its_interval_stand_at_their_values_and_text_stays_text():
    rows = [
        Estimate("<img>", "external", Interval(0.8, 0.7, 0.85), 20),
        Estimate("few", "", None, 3),
    ]
    html = TEMPLATES.get_template("estimates.html").render(charts=[Chart("Found", rows)])
    assert re.findall(r"(?:left|width): ([\d.]+)%", html) == ["70.0", "15.0", "80.0"]
    assert "<img" not in html
    assert all(words in html for words in ("70 to 85%", "3 patients", "too few to tell"))


def test_each_of_a_hundred_people_is_drawn_with_the_models_answer():
    hundred = Hundred.of(10, Interval(0.8, 0.7, 1), Interval(0.1, 0, 0.2))
    html = TEMPLATES.get_template("hundred.html").render(hundred=hundred, place="", unit="studies")
    people = re.findall(r'class="person ([^"]+)"', html.partition('class="key"')[0])
    ill = {"found": 7, "found unsure": 1, "missed": 2}
    assert Counter(people) == ill | {"alarm": 9, "unmarked unsure": 9, "unmarked": 72}
    assert "about 9 (it could be 0 to 18)" in html


def test_no_false_mark_in_a_few_patients_is_not_headed_as_none():
    found, marked = (
        Estimate("", "development", Interval(*each), 12, unit="studies")
        for each in ((0.9, 0.7, 1), (0, 0, 0.26))
    )
    figures = {"found": found, "marked": marked, "wrong": Estimate("")}
    html = TEMPLATES.get_template("headline.html").render(figures, place="")
    assert "a tumour in 90% of studies" in html
    assert "false alarm in 0 to 26% of tumour-free studies" in html
    hundred = Hundred.of(10, found.interval, marked.interval)
    html = TEMPLATES.get_template("hundred.html").render(hundred=hundred, place="", unit="studies")
    assert all(words in html for words in ("false alarm in 0 to 24.", "23 to 100% have a tumour"))


def test_a_sites_specificity_becomes_the_share_marked():
    shares = SimpleNamespace(error=Share(0.3, 0.2, 0.4), specificity=Share(0.7, 0.5, 0.8))
    own = Accuracy(*[64] * 7, tumour_patients=4, clear_patients=60, figures=shares)
    figures = field_figures(PublishedField({"m": own}, {"m": {}}, {}))
    assert figures["m", ALL_STUDIES, MARKED].interval == pytest.approx((0.3, 0.2, 0.5))
    assert figures["m", ALL_STUDIES, FOUND].value_words == "too few to tell"


def test_anyone_can_read_the_page_follow_its_links_and_download_its_evidence(visit, tmp_path):
    found = Estimate.of(next(x for x in Bundle.open(SHIPPED / TUMOUR).card.metrics if x.heads_card))
    written = (SHIPPED / TUMOUR / CARD_FILE).read_bytes()
    with serve(tmp_path, workers=0, CANDIDSCAN_PUBLIC_URL="http://127.0.0.1") as server:
        page = visit(server.url)
        expect_text(page, "Sign in to analyse a scan")
        page.set_viewport_size(LAPTOP)
        page.get_by_role("link", name="Transparency").click()
        for words in (f"measured {found.value_words}", "worse in real use", "at this site yet"):
            expect(page.get_by_text(words).first).to_be_in_viewport()
        page.get_by_role("slider").press("ArrowRight")
        expect_text(page, "11 with a tumour")
        page.locator("summary", has_text="Detail").nth(3).press("Enter")
        page.locator("summary", has_text="Damaged pictures").press("Enter")
        expect_text(page, "Noise of 8% of white")
        page.locator("summary", has_text="Input check").press("Enter")
        expect_text(page, "Runs first on every upload")
        archive = zipfile.ZipFile(io.BytesIO(download(page, "Download the evidence")))
        assert archive.read("models/tumour/card.json") == written

        page.set_viewport_size(PHONE)
        page.goto(f"{server.url}/transparency?confidence-is-not-probability=true#people")
        expect(page.get_by_role("heading", name="for 100 people")).to_be_in_viewport()
        page.get_by_role("link", name="Model cards").click()
        expect(page.get_by_role("heading", name="Model cards")).to_be_in_viewport()
        page.locator("summary", has_text="Stated chances").click()
        expect_text(page, "Stated as")
        assert not scrolls_sideways(page)
        assert serious_findings(page) == []

        assert json.loads(server.ask("/evidence/tumour-card.json").body) == json.loads(written)
        assert server.ask("/evidence/stress_cases.csv.gz").body.startswith(b"\x1f\x8b")
        assert server.ask("/evidence/candidscan.db").status == 404
        assert "Traceback" not in server.log.read_text()
