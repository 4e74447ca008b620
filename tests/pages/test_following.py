import re
from datetime import date

import numpy as np
from playwright.sync_api import expect

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.intake.receiving import Intake
from candidscan.service.policy import Linking
from tests.builders import STRANGER, make_admin, open_site
from tests.pages.driving import canvas_pixels, click, expect_heading, expect_text
from tests.server import serve
from tests.visits import MOVED, BrightPipeline, head

OLD, NEW = (-25, 15, 0, 12), (28, 20, 0, 10)


def test_a_patient_is_linked_followed_subtracted_and_unlinked(visit, pipeline, tmp_path):
    site = open_site(BrightPipeline(pipeline), tmp_path)
    admin = make_admin(site)
    site.links.set_linking(OPERATOR, Linking.REFERENCE)
    scans = (head([OLD])[0], head([(*OLD[:3], 16), NEW], MOVED)[0])
    earlier, later = (Intake(site.analyses, admin).add(scan) for scan in scans)
    foreign = Intake(site.analyses, STRANGER).add(scans[0])
    site.links.link(admin, earlier.case_id, date(2023, 5, 17), reference="P 1")
    with serve(tmp_path) as server:
        page = visit(f"{server.url}/history", site.logins.start(admin))
        click(page, "Link to a patient")
        page.get_by_label("Your reference").fill("p1")
        click(page, "Link")
        expect_text(page, "Give the study's date")
        site.links.link(admin, later.case_id, date(2023, 8, 16), reference="p1")
        page.reload()
        click(page, "Timeline (2)")
        expect_text(page, "Day 91")
        expect_text(page, re.compile("^Typical error$"))
        expect_text(page, "RANO +25%")
        expect_text(visit(page.url), "does not lead to a linked case")
        timeline = page.url

        click(page, "Compare with the prior")
        expect_heading(page, "Lesions: 1 matched, 1 new")
        expect(page.locator("canvas[data-shown]")).to_have_count(2)
        expect(page.get_by_text(re.compile("progress|response", re.IGNORECASE))).to_have_count(0)
        page.get_by_text("Subtraction", exact=True).click()
        expect_text(page, "B minus A")
        expect(page.locator("canvas[data-shown]")).to_have_count(2)
        grey = canvas_pixels(page, 1)[..., 2]
        assert abs(np.median(grey[grey > 0]) - 128) < 3
        assert (grey > 240).sum() > 500
        minus = f"{server.url}/scans/{later.id}/minus/{{}}/voxels/0/1"
        statuses = [page.request.get(minus.format(each.id)).status for each in (earlier, foreign)]
        assert statuses == [200, 404]

        page.goto(timeline)
        click(page, "Unlink")
        expect(page.get_by_role("button", name="Unlink")).to_have_count(1)
    assert "Traceback" not in server.log.read_text()
