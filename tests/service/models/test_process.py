import pytest

from candidscan.models.bundle import BundleError
from candidscan.service.models.process import ModelLimits, run_confined
from tests.child_tasks import die, plod, three_steps


@pytest.fixture(autouse=True)
def _barely_lower_priority(monkeypatch):
    """Or other tests would starve the child."""
    monkeypatch.setattr("candidscan.service.models.process.LOW_PRIORITY", 1)


def test_a_child_that_dies_or_never_ends_is_named_and_the_next_task_gets_a_new_one():
    with pytest.raises(BundleError, match=r"its process crashed \(exit code -9\)"):
        run_confined(die, ModelLimits())
    with pytest.raises(BundleError, match=r"it ran for over 0\.2 seconds on one study"):
        run_confined(plod, ModelLimits(total_seconds=0.2))
    assert run_confined(three_steps, ModelLimits()) >= 1


def test_a_child_that_is_held_takes_no_step_and_is_not_taken_for_hung():
    steps, seen_while_held = [], []

    def may_go_on():
        is_held = bool(steps) and len(seen_while_held) < 15
        if is_held:
            seen_while_held.append(steps[-1])
        return not is_held

    def progress(done, _total):
        steps.append(done)

    run_confined(three_steps, ModelLimits(0.5), progress=progress, may_go_on=may_go_on)
    assert (steps, seen_while_held) == ([1, 2, 3], [1] * 15)
