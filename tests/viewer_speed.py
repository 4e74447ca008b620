"""Times steps through a series in the viewer: `python -m tests.viewer_speed SCAN`."""

import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.pages.conftest import CHROMIUM
from tests.pages.driving import upload
from tests.server import serve

STEPS = """async (canvas) => {
  const times = [];
  for (let step = 0; step < 120; step++) {
    const [before, start] = [canvas.dataset.shown, performance.now()];
    const key = Math.floor(step / 6) % 2 ? "ArrowUp" : "ArrowDown";
    canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    if (canvas.dataset.shown === before) throw new Error("the slice did not change");
    times.push(performance.now() - start);
  }
  return times;
}"""


def main(scan):
    expect.set_options(timeout=120_000)
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, sync_playwright() as p:
        page = p.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(server.url)
        upload(page, {scan.name: scan.read_bytes()})
        expect(canvas := page.locator("canvas[data-shown]").first).to_be_visible()
        page.wait_for_timeout(5000)  # for the other slices to arrive
        times = canvas.evaluate(STEPS)
    print(f"Key to painted slice: median {statistics.median(times):.0f}, most {max(times):.0f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
