"""The editor's geometry, run in Chromium without a site."""

import numpy as np
import pytest

from candidscan.pages.widgets.viewer import JS

SIDE = 48
ROWS, COLS = np.indices((SIDE, SIDE)) + 0.5
FILL = """([before, now, side]) => {
    const [was, is] = [before, now].map((slices) => slices.map((each) => Uint8Array.from(each)));
    const edited = [0, is.length - 1].map((n) => ({ position: n, now: is[n], before: was[n] }));
    const filled = filledBetween(edited, (n) => is[n], { rows: side, cols: side, aspect: 1 });
    return is.map((each, n) => [...(filled.get(n) ?? each)]);
}"""


@pytest.fixture
def filled(visit):
    """Fills between the first and the last slice, which were corrected from `before` to `now`."""
    page = visit("about:blank")
    page.add_script_tag(content=JS.partition("export default")[0])

    def fill(before, now):
        flat = [(255 * each).reshape(len(each), -1).tolist() for each in (before, now)]
        return np.reshape(page.evaluate(FILL, [*flat, SIDE]), before.shape) > 0

    return fill


def discs(*radii, centre=(20, 20)):
    return np.array([np.hypot(ROWS - centre[0], COLS - centre[1]) < each for each in radii])


def test_a_fill_follows_the_corrections_and_leaves_all_else(filled):
    cone, ends = discs(4, 8, 12, 16), discs(4, 0, 0, 16)
    drawn = filled(np.zeros_like(cone), ends)
    assert drawn.sum(axis=(1, 2)) == pytest.approx(cone.sum(axis=(1, 2)), rel=0.1)

    bulging, other = discs(8, 12, 12, 8), discs(0, 3, 3, 0, centre=(5, 42))
    leaking = bulging | other | ((abs(COLS - 20) < 3) & (ROWS > 20) & (ROWS < 45))
    corrected = np.concatenate([bulging[:1], leaking[1:3], bulging[3:]])
    mended = filled(leaking, corrected)
    assert not mended[:, 33:].any()
    assert np.array_equal(mended[:, :20], leaking[:, :20])
