"""Which tests are system tests. The others are unit tests, which `make test` runs.

A unit test is quick, runs in pytest's own process, and needs only the `test` extra: no corpus, no
other program and no torch. Most tests are sorted by what they use. `LISTED` names the rest.
"""

import inspect
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from types import CodeType

TESTS = Path(__file__).parent
FIXTURES = {"browser", "corpus", "postgres", "server"}
NAMES = {"subprocess", "Forked", "skip", "importorskip"}
"""A test whose code names one of these starts a process, or needs something that may be absent."""
LISTED = (
    # These train networks or repeat experiments. A unit run does not import a listed file.
    "training/*",
    "experiments/*",
    "models/test_added.py",
    "models/test_kinds.py",
    "bench/test_results.py",
    # These run a PACS, a cluster or workers, or what passes between them.
    "candidscan/test_beside_a_pacs.py",
    "candidscan/test_cluster.py",
    "candidscan/test_month.py",
    "inference/exports/test_pacs_objects.py",
    "service/jobs/test_workers.py",
    "service/models/*",
    "service/pacs/channels/*",
    "service/pacs/sending/test_delivering.py",
    "service/pacs/sending/test_transports.py",
    "service/pacs/test_finding.py",
    "service/pacs/test_late_images.py",
    "service/pacs/test_studies.py",
    "service/pacs/test_turned_away.py",
    "service/products/test_posting.py",
    "service/products/test_reading.py",
    # These upgrade or damage a whole site.
    "pages/http/test_faults.py",
    "review/test_earlier_releases.py",
    "service/jobs/test_upgrade.py",
    "service/storage/test_backup.py",
    "service/storage/test_erasure.py",
    "service/storage/test_full_disk.py",
    "service/storage/test_integrity.py",
    "service/storage/test_locks.py",
    "service/storage/test_migration.py",
    "service/storage/test_released_sites.py",
    # These each set up a site with accounts and take many cases through it.
    "candidscan/test_tokens.py",
    "review/diagnoses/test_importing.py",
    "review/governance/test_governance_report.py",
    "review/patterns/test_patterns.py",
    "service/intake/test_admission.py",
    "service/jobs/test_jobs.py",
    "service/patients/test_links.py",
    # These run long commands or whole pages from end to end, or hundreds of random inputs.
    "bench/cards/test_promotion.py",
    "bench/running/test_stress.py::test_the_command_*",
    "candidscan/test_batch.py",
    "candidscan/test_cli.py::test_the_benchmark_*",
    "candidscan/test_follow.py",
    "candidscan/test_governance_command.py",
    "candidscan/test_interface.py::test_the_example_notebook_*",
    "candidscan/test_review_loop.py",
    "candidscan/test_whole_studies.py",
    "data/readers/test_fuzzing.py",
    "pages/test_kept_changes.py",
    "test_docs.py::test_the_quick_commands_*",
    "test_tutorials.py",
    # These simulate hundreds of sites, to check a rate of false alarms or an interval's coverage.
    "review/*::test_intervals_cover_the_truth_*",
    "review/statistics/test_drift.py::test_unchanged_streams_*",
)


def is_listed(path, test=None):
    """Whether `LISTED` names this file, or with `test`, that test in it."""
    name = path.relative_to(TESTS).as_posix()
    return any(fnmatch(f"{name}::{test}" if test else name, pattern) for pattern in LISTED)


def is_system_test(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    own_fixtures = (vars(item.module).get(name) for name in item.fixturenames)
    return bool(
        is_listed(item.path)
        or is_listed(item.path, item.name)
        or FIXTURES.intersection(item.fixturenames)
        or any(isinstance(value, str) and value == "postgresql" for value in parameters)
        or item.get_closest_marker("skipif")
        or NAMES & _names_reached([item.function, *own_fixtures])
    )


def _names_reached(start):
    """Return the names in these functions' code, and in that of the tests' helpers they call."""
    waiting, seen, names = list(start), set(), set()
    while waiting:
        function = waiting.pop()
        function = inspect.unwrap(function) if callable(function) else None
        is_ours = inspect.isfunction(function) and function.__module__.startswith("tests.")
        if is_ours and function not in seen:
            seen.add(function)
            own = _names_in(function.__code__)
            names |= own
            waiting += map(function.__globals__.get, own)
    return names


@cache
def _names_in(code):
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(code.co_names).union(*inner)
