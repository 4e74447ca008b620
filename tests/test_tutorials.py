"""The tutorials, followed block by block as they are written.

A block of `sh` is run. A block of `text` must be in what the commands before it printed, apart
from what `…` stands for; a command with the comment "repeat" is run until it is.
A block of `yaml` is saved under the name in its first line. Each path that
the text names must exist in the end.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from candidscan.experiments.benchmark.orthanc import free_port
from tests.command_line import run
from tests.server import Forked, serve

ROOT = Path(__file__).parent.parent
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
DICOM_PORT = "11112"
PATIENCE_SECONDS = 300


class Reader:
    """Types the commands, and waits where a tutorial says to wait."""

    def __init__(self, monkeypatch, running):
        self.monkeypatch, self.running = monkeypatch, running
        self.lines, self.printed = [], ""
        self.port = free_port()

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
                result = run(*arguments)
                assert result.exit_code == 0, (line, result.output)
                return result.output
            case ["python", *arguments]:
                return subprocess.check_output(
                    [sys.executable, *arguments], stderr=subprocess.STDOUT, text=True
                )
        pytest.fail(f"No test can type: {line}")

    def run(self, lines):
        self.lines, self.printed = lines, "\n".join(map(self.type, lines))

    def expect(self, lines):
        patterns = [".*".join(map(re.escape, line.split("…"))) for line in lines]
        deadline = time.monotonic() + PATIENCE_SECONDS * ("# repeat" in self.lines[-1])
        while missing := [each for each in patterns if not re.search(each, self.printed)]:
            assert time.monotonic() < deadline, (missing, self.printed)
            time.sleep(3)
            self.run(self.lines)

    def start_receiver(self, options):
        log = Path("receiver.log").resolve()
        log.touch()
        receiver = Forked(["receive", *options], log, dict(os.environ))
        self.running.callback(receiver.wait)
        self.running.callback(receiver.terminate)

        deadline = time.monotonic() + PATIENCE_SECONDS
        while "Listening" not in log.read_text():
            assert receiver.poll() is None, log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return log.read_text()


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_works_as_written(tutorial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CANDIDSCAN_CORPUS", raising=False)
    text = tutorial.read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    with ExitStack() as running:
        reader = Reader(monkeypatch, running)
        for language, block in blocks:
            lines = block.replace("\\\n", "").splitlines()
            if language == "sh":
                reader.run(lines)
                print(block, reader.printed)
            elif language == "yaml":
                Path(lines[0].removeprefix("# ")).write_text(block)
            else:
                reader.expect(lines)
    assert [
        name for name in re.findall(r"`([\w-]+/[\w.]+)`", text) if not Path(name).exists()
    ] == []


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_what_a_tutorial_sets_in_bold_is_a_label_in_the_app(tutorial):
    files = [path for kind in ("py", "js", "html") for path in ROOT.glob(f"pages/**/*.{kind}")]
    source = "".join(path.read_text("utf-8") for path in files)
    labels = re.findall(r"\*\*(.+?)\*\*", " ".join(tutorial.read_text("utf-8").split()))
    assert [part for label in labels for part in label.split(", ") if part not in source] == []
