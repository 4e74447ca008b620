import re

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from candidscan import APP_FOLDER

LOCK = (APP_FOLDER / "deploy/requirements.lock").read_text()


def requirements(text, system):
    lines = (line.removesuffix("\\") for line in text.splitlines() if line[:1].isalpha())
    listed = map(Requirement, lines)
    applying = (each for each in listed if not each.marker or each.marker.evaluate(system))
    return {canonicalize_name(each.name): each.specifier for each in applying}


@pytest.mark.parametrize("python", ["3.11.0", "3.13.0"])
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_lock_satisfies_the_requirements(python, machine):
    system = {"python_full_version": python, "sys_platform": "linux", "platform_machine": machine}
    locked = {name: str(pin).removeprefix("==") for name, pin in requirements(LOCK, system).items()}
    wanted = requirements((APP_FOLDER / "requirements.txt").read_text(), system)
    unmet = [name for name in wanted if name not in locked or locked[name] not in wanted[name]]
    assert (unmet, "streamlit" in wanted) == ([], True), "run `make lock`"


def test_the_lock_has_hashes_and_names_no_host_or_path():
    assert len(re.findall(r"\n\w.* \\\n +--hash=sha256:", LOCK)) == len(re.findall(r"\n\w", LOCK))
    assert "/" not in LOCK
