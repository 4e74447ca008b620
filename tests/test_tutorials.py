"""The tutorials, followed block by block as they are written.

A block of `sh` is run. A block of `text` must be in what the commands before it printed, apart
from what `…` stands for. A block of `yaml` is saved under the name in its first line.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.command_line import json_lines, run
from tests.server import Forked, serve

ROOT = Path(__file__).parent.parent
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
DICOM_PORT = "11112"
PATIENCE_SECONDS = 600


class Reader:
    """Types the commands, and waits where a tutorial says to wait."""

    def __init__(self, monkeypatch, running):
        self.monkeypatch, self.running = monkeypatch, running
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def type(self, line):
        """Return what the command prints."""
        match shlex.split(line.replace(DICOM_PORT, str(self.port)), comments=True):
            case ["export", setting]:
                self.monkeypatch.setenv(*setting.split("="))
                return ""
            case ["candidscan", "serve", *options]:
                home = Path(os.environ["CANDIDSCAN_HOME"]).resolve()
                return self.running.enter_context(serve(home, *options, workers=0)).log.read_text()
            case ["candidscan", "receive", *options]:
                return self.start_receiver(options)
            case ["candidscan", *arguments]:
                if "--counts-only" in arguments:
                    wait_until(nothing_waits)
                result = run(*arguments)
                assert result.exit_code == 0, (line, result.output)
                return result.output
            case ["python", *arguments]:
                return subprocess.check_output(
                    [sys.executable, *arguments], stderr=subprocess.STDOUT, text=True
                )
        pytest.fail(f"No test can type: {line}")

    def start_receiver(self, options):
        log = Path("receiver.log").resolve()
        receiver = Forked(["receive", *options], log, dict(os.environ))
        self.running.callback(receiver.wait)
        self.running.callback(receiver.terminate)

        def has_started():
            with suppress(FileNotFoundError):
                return "Listening" in log.read_text() or receiver.poll() is not None

        wait_until(has_started)
        return log.read_text()


def nothing_waits():
    (counts,) = json_lines(run("review", "report", "--counts-only", "--json"))
    return not counts["studies"]["waiting"]


def wait_until(is_so):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        assert time.monotonic() < deadline, is_so.__name__
        time.sleep(1)


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_works_as_written(tutorial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CANDIDSCAN_CORPUS", raising=False)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", tutorial.read_text("utf-8"), re.DOTALL | re.M)
    with ExitStack() as running:
        reader, printed = Reader(monkeypatch, running), ""
        for language, block in blocks:
            lines = block.replace("\\\n", "").splitlines()
            if language == "sh":
                printed = "\n".join(map(reader.type, lines))
                print(block, printed)
            elif language == "yaml":
                Path(lines[0].removeprefix("# ")).write_text(block)
            else:
                for line in lines:
                    assert re.search(".*".join(map(re.escape, line.split("…"))), printed), line


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_what_a_tutorial_sets_in_bold_is_a_label_in_the_app(tutorial):
    files = [path for kind in ("py", "js", "html") for path in ROOT.glob(f"pages/**/*.{kind}")]
    source = "".join(path.read_text("utf-8") for path in files)
    labels = re.findall(r"\*\*(.+?)\*\*", " ".join(tutorial.read_text("utf-8").split()))
    assert [part for label in labels for part in label.split(", ") if part not in source] == []
