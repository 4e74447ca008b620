import subprocess
from fnmatch import fnmatch
from types import SimpleNamespace

import pytest

from tests.server import serve
from tests.system import LISTED, TESTS, is_system_test


def _in_this_process():
    return sorted("ab")


def _starting_a_program():
    return [subprocess.run(command) for command in ()]


def _serving_through_a_helper():
    return serve


SORTED = {
    "plain": (_in_this_process, [], False),
    "corpus": (_in_this_process, ["corpus"], True),
    "program": (_starting_a_program, [], True),
    "helper": (_serving_through_a_helper, [], True),
}


@pytest.mark.parametrize("name", SORTED)
def test_a_test_is_sorted_by_what_it_uses(name, request):
    function, fixtures, is_system = SORTED[name]
    item = SimpleNamespace(
        function=function,
        fixturenames=fixtures,
        module=request.module,
        path=request.path,
        name="test_new",
        get_closest_marker=lambda _: None,
    )
    assert is_system_test(item) == is_system


@pytest.mark.parametrize("pattern", LISTED)
def test_each_listed_pattern_names_something(pattern):
    file, _, test = pattern.partition("::")
    paths = (path for path in TESTS.rglob("test_*.py") if fnmatch(path, str(TESTS / file)))
    assert any(f"def {test.rstrip('*')}" in path.read_text("utf-8") for path in paths)
