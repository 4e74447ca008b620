"""The systemd units and the compose file, as far as they can be run without their managers."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest
import typer
import yaml

from candidscan import APP_FOLDER
from candidscan.cli import app
from candidscan.experiments.benchmark.orthanc import free_port
from candidscan.settings import Settings
from tests.builders import open_site
from tests.received import wait_until
from tests.server import Forked, serve

DEPLOY = APP_FOLDER / "deploy"
PROGRAM = "/opt/candidscan/bin/candidscan"
NAMES = ("serve", "receive", "worker")
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def unit_arguments(name):
    (line,) = re.findall(
        f"ExecStart={PROGRAM} (.*)", (DEPLOY / f"systemd/candidscan-{name}.service").read_text()
    )
    variables = dict(re.findall(r'(\w+)="(.*)"', (DEPLOY / "environment").read_text()))
    return shlex.split(re.sub(r"\$(\w+)", lambda found: variables[found[1]], line))


def logged(log):
    return [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not on PATH")
def test_systemd_finds_the_units_valid_and_confined(tmp_path):
    units = sorted(shutil.copytree(DEPLOY / "systemd", tmp_path / "units").glob("*.service"))
    for unit in units:
        unit.write_text(unit.read_text().replace(PROGRAM, shutil.which("true")))
    verified = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), verified.returncode, "candidscan" in verified.stderr) == (3, 0, False)
    for unit in units:
        security = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
        subprocess.run(security, check=True, capture_output=True)


def test_the_units_commands_make_a_ready_site_and_stop_at_sigterm(pipeline, tmp_path):
    own = {"CANDIDSCAN_HOME": str(tmp_path), "CANDIDSCAN_WORKERS": "0"}
    with serve(tmp_path, **own) as server, ExitStack() as stack:
        assert server.ask("/readyz").status == 503
        processes = {"serve": server.process}
        for name, more in {"receive": ["--port", str(free_port())], "worker": []}.items():
            (log := tmp_path / f"{name}.log").touch()
            processes[name] = Forked([*unit_arguments(name), *more], log, os.environ | own)
            stack.callback(processes[name].kill)
        wait_until(lambda: "worker started" in (tmp_path / "worker.log").read_text())
        wait_until(lambda: "Listening" in (tmp_path / "receive.log").read_text())
        wait_until(lambda: server.ask("/readyz").status == 200)
        (child,) = psutil.Process(processes["worker"].pid).children()
        assert [each for each in child.net_connections() if each.family != socket.AF_UNIX] == []
        for process in processes.values():
            process.terminate()
        codes = {name: process.wait() for name, process in processes.items()}
    # uvicorn ends by the signal once it has shut down, which systemd counts as clean.
    assert codes == {"serve": -signal.SIGTERM, "receive": 0, "worker": 0}
    assert (child.is_running(), open_site(pipeline, tmp_path).jobs.live_workers()) == (False, [])
    for log in (tmp_path / "receive.log", tmp_path / "worker.log"):
        assert len(logged(log)) == len(log.read_text().splitlines())
    levels = {line["level"] for log in tmp_path.glob("*.log") for line in logged(log)}
    assert levels == {"INFO"}


def test_the_command_line_takes_every_command_of_the_units_and_containers():
    default = json.loads(re.search(r"\nCMD (.*)", (DEPLOY / "Containerfile").read_text())[1])
    composed = (COMPOSE[name].get("command", default) for name in NAMES)
    commands = typer.main.get_command(app).commands
    for name, *words in (*composed, *map(unit_arguments, NAMES)):
        options = [re.sub(r"\$\{\w+:-(.*)\}", r"\1", word) for word in words]
        assert commands[name].make_context(name, options).args == []


def test_every_variable_is_a_setting():
    files = (
        "compose.yaml",
        "Containerfile",
        "environment",
        "systemd/candidscan-.service.d/common.conf",
    )
    named = re.findall(r"CANDIDSCAN_(\w+)", "".join((DEPLOY / name).read_text() for name in files))
    assert set() < set(map(str.lower, named)) <= set(Settings.model_fields)


def test_compose_publishes_on_loopback_only():
    ports = [port for service in COMPOSE.values() for port in service.get("ports", ())]
    assert [bool(re.match(r"(\$\{\w+:-)?127\.0\.0\.1", port)) for port in ports] == [True, True]
