import subprocess
import sys

LOADED = """
import sys, candidscan.cli, candidscan.pages.server
print([name for name in sys.modules if name.startswith("candidscan.experiments")])
"""


def test_neither_the_command_line_nor_the_app_loads_an_experiment():
    assert subprocess.check_output([sys.executable, "-c", LOADED], text=True) == "[]\n"
