"""Load on loopback: `python -m tests.load SCAN LARGE_SCAN [SECONDS]`. Needs Chromium and Linux.

Sixteen API clients and four browsers upload, view and report at once. One of the clients sends
the large scan. Each checks that it cannot see its neighbour's scans.
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from playwright.sync_api import expect, sync_playwright

from candidscan.experiments.simulation.replay import simulated_account
from candidscan.inference.pipeline import Pipeline
from candidscan.pages.http.authentication import LOGIN_COOKIE
from candidscan.service.vocabulary import Role
from tests.builders import open_site
from tests.pages.conftest import CHROMIUM
from tests.pages.driving import click, expect_text, upload
from tests.server import serve

CLIENTS, BROWSERS = 20, 4
PAUSE_SECONDS = 2
PATIENCE_MS = 180_000


class Load:
    def __init__(self, server, site, seconds):
        self.server, self.site, self.end = server, site, time.monotonic() + seconds
        self.seconds, self.latest = defaultdict(list), {}

    def rounds(self, kind):
        while (start := time.monotonic()) < self.end:
            yield
            self.seconds[kind].append(time.monotonic() - start)
            time.sleep(PAUSE_SECONDS)

    def by_api(self, user, scan, kind):
        client, sent = self.server.client(self.site.logins.new_api_token(user, "load", 1)), 0
        client.timeout = PATIENCE_MS / 1000
        for _ in self.rounds(kind):
            answer = client.post(
                "/api/v1/analyses", files=[("files", (scan.name, scan.read_bytes()))]
            )
            own = self.latest[user.id] = answer.raise_for_status().json()["analyses"][0]["id"]
            client.get(f"/scans/{own}/voxels/0/1").raise_for_status()
            client.post(
                "/api/v1/reports", json={"analysis_id": own, "kind": "other"}
            ).raise_for_status()
            others = [each for who, each in list(self.latest.items()) if who != user.id]
            for other in others[sent % CLIENTS :][:1]:
                assert client.get(f"/scans/{other}/voxels/0/1").status_code == 404
            sent += 1
        return sent

    def by_browser(self, user, scan):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM)
            page, sent = browser.new_page(), 0
            page.set_default_timeout(PATIENCE_MS)
            cookie = {"name": LOGIN_COOKIE, "value": self.site.logins.start(user)}
            page.context.add_cookies([cookie | {"url": self.server.url}])
            page.goto(self.server.url)
            for _ in self.rounds("browser"):
                upload(page, {scan.name: scan.read_bytes()})
                expect(page.locator("canvas[data-shown]")).to_be_visible()
                page.get_by_text("Report Incorrect").click()
                expect(page.get_by_role("button", name="Point", exact=True)).to_be_visible()
                page.get_by_text("Poor outline").click()
                click(page, "Send report")
                expect_text(page, "is stored")
                page.get_by_role("button", name="New upload").click()
                sent += 1
        return sent

    def memory_mb(self):
        app = psutil.Process(self.server.process.pid)
        return sum(each.memory_info().rss for each in (app, *app.children())) // 10**6


def main(scan, large_scan, seconds=300):
    expect.set_options(timeout=PATIENCE_MS)
    scan, large_scan = Path(scan), Path(large_scan)
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server:
        site = open_site(Pipeline(), Path(home))
        users = [simulated_account(site, f"user {n}", Role.CLINICIAN) for n in range(CLIENTS)]
        load, memory = Load(server, site, int(seconds)), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            running = [pool.submit(load.by_browser, user, scan) for user in users[:BROWSERS]]
            running += [pool.submit(load.by_api, u, scan, "API") for u in users[BROWSERS:-1]]
            running += [pool.submit(load.by_api, users[-1], large_scan, "API, large scan")]
            while time.monotonic() < load.end:
                time.sleep(int(seconds) / 10)
                memory.append(load.memory_mb())
        for user, client in zip(users, running, strict=True):
            stored = (site.cases.count(user, ""), site.reports.own(user, skip=0, count=0)[1])
            assert stored == (client.result(),) * 2, (user.name, stored, client.result())
        assert "Traceback" not in server.log.read_text(), server.log.read_text()
    for kind, taken in load.seconds.items():
        times = f"median {statistics.median(taken):.1f} s, slowest {max(taken):.1f} s"
        print(f"{kind}: {len(taken)} rounds, {times}")
    print("Memory of the app and its worker in MB, at each tenth of the run:", *memory)


if __name__ == "__main__":
    main(*sys.argv[1:])
