"""The manual's site, links, commands and figures, read from the manual itself."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import candidscan
from candidscan.cli import app
from candidscan.models.bundle import SHIPPED, TUMOUR, Bundle
from candidscan.service.pacs.sending.settings import SendSettings
from candidscan.settings import Settings
from docs.tools.results import pages_with_current_figures
from tests.builders import dicom_files, head_volume, picture_bytes, sample_png, zip_bytes
from tests.command_line import run
from tests.tables import square

ROOT = Path(__file__).parent.parent
GUIDES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES = [*GUIDES, *sorted(ROOT.glob("docs/tutorials/*.md"))]
# Slow, or in need of a server, a network or reviewed cases. Other tests run these.
NOT_RUN = re.compile(
    r"^(serve|train|study|stress|benchmark|finetune|review|models|accounts reset)|--scheduler"
    r"|^(receive|pull|worker|send-to \S+://)"
)


def commands(page):
    """Each with the variables that are set before it."""
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exported = {}
        for line in block.replace("\\\n", "").splitlines():
            before, found, rest = line.partition("candidscan ")
            own = dict(re.findall(r"(CANDIDSCAN_\w+)=(\S+)", before))
            if line.startswith("export "):
                exported |= own
            elif found:
                yield rest.partition("#")[0].strip(), exported | own


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_make_docs_builds_a_site_that_needs_no_other_host(tmp_path):
    pytest.importorskip("sphinx", reason="needs the docs extra")
    site, programs = tmp_path / "site", Path(sys.executable).parent
    make = ["make", "--old-file=.venv/installed-docs", "docs", f"SITE={site}", f"BIN={programs}"]
    built = subprocess.run(make, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr

    fetched = re.compile(r"""(<link[^>]* href=|src=|url\(|@import )["']?(https?:)?//""")
    files = [path for kind in ("html", "css", "js") for path in site.rglob(f"*.{kind}")]
    assert [path for path in files if fetched.search(path.read_text("utf-8"))] == []
    searched = (site / "searchindex.js").read_text("utf-8")
    assert all(f'"{page.relative_to(ROOT).with_suffix("")}"' in searched for page in PAGES)
    assert all(f'"{name}"' in searched for name in candidscan.__all__)
    reference = (site / "docs/command-reference.html").read_text("utf-8")
    assert all(each in reference for each in ('id="accounts-token-create"', "--quiet-seconds"))


def in_the_manual(pattern):
    return {found for page in PAGES for found in re.findall(pattern, page.read_text("utf-8"))}


def test_every_command_and_option_exists():
    root = typer.main.get_command(app)
    in_blocks = {line for page in PAGES for line, _ in commands(page)}
    for line in in_blocks | in_the_manual(r"`candidscan ([a-z][^`]*)`"):
        command = root
        for word in line.split():
            if word.islower() and hasattr(command, "commands"):
                command = command.commands[word]
        known = {name for option in command.params for name in option.opts}
        assert set(re.findall(r"--[\w-]+", line)) <= known, line


def test_the_command_reference_explains_every_command_and_option():
    waiting, unexplained = [("", typer.main.get_command(app))], []
    while waiting:
        path, command = waiting.pop()
        waiting += ((f"{path} {x}", each) for x, each in getattr(command, "commands", {}).items())
        parts = (command, *command.params)
        unexplained += (f"{path}: {x.name}" for x in parts if not (x.help or x.hidden))
    assert not unexplained, ", ".join(unexplained)


def test_the_manual_names_every_setting():
    named = in_the_manual(r"CANDIDSCAN_\w+")
    for settings in (Settings, SendSettings):
        prefix = settings.model_config["env_prefix"]
        assert {prefix + name.upper() for name in settings.model_fields} <= named


def test_every_source_file_that_the_manual_names_exists():
    named = in_the_manual(r"`(\w+/[\w/]+\.(?:py|toml))`")
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.fixture
def files_that_the_manual_names(tmp_path, monkeypatch):
    rng, study = np.random.default_rng(0), zip_bytes(dicom_files(head_volume(2)))
    files = {"study.zip": study, "studies/one.zip": study, "slice.png": sample_png()}
    files |= {"earlier.zip": study, "later.zip": study}
    images, masks = (f"Dataset001_Mine/{name}" for name in ("imagesTr", "labelsTr"))
    for n in range(5):
        files[f"{images}/c{n}_0000.png"] = picture_bytes(rng.integers(0, 255, (32, 40), np.uint8))
        files[f"{masks}/c{n}.png"] = picture_bytes(square(4, 4, 8))

    def table(header, row):
        return "\n".join([header, *(row.format(n) for n in range(5))]).encode()

    files |= {
        "Dataset001_Mine/dataset.json": b'{"file_ending": ".png", "channel_names": {"0": "T1"},'
        b' "labels": {"background": 0, "tumour": 1}}',
        "manifest.csv": table(
            "case_id,patient_id,image,mask,sex,grade",
            f"c{{0}},p{{0}},{images}/c{{0}}_0000.png,{masks}/c{{0}}.png,F,2",
        ),
        "reports.csv": table("case_id,report", "c{},A 50-year-old woman."),
        "target.csv": b"factor,group,share\nsex,F,51%\nsex,M,49%",
        "readers.csv": b"reader,years_of_experience,role\na,5,radiologist",
    }
    files["graded.csv"] = files["manifest.csv"]
    for name in ("predictions.csv", "new.csv", "old.csv"):
        files[name] = table("case_id,mask", f"c{{0}},{masks}/c{{0}}.png")
    for name in "ab":
        files[f"{name}/manifest.csv"] = f"case_id,image\n{name},../slice.png".encode()
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))


QUICK = {
    page.name: quick
    for page in GUIDES
    if (quick := [each for each in commands(page) if not NOT_RUN.search(each[0])])
}


@pytest.mark.parametrize("page", QUICK)
@pytest.mark.usefixtures("files_that_the_manual_names")
def test_the_quick_commands_succeed_as_written(page, monkeypatch):
    def in_this_folder(word):
        return Path(word).name if word.startswith("/") else word

    for line, variables in QUICK[page]:
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, in_this_folder(value))
            result = run(*map(in_this_folder, shlex.split(line)))
        assert result.exit_code == 0, (line, result.stderr)


def test_the_figures_in_the_readme_and_the_results_are_those_of_the_cards():
    for path, current in pages_with_current_figures().items():
        assert path.read_text("utf-8") == current, "run `make results`"
    metrics = Bundle.open(SHIPPED / TUMOUR).card.metrics
    (share,) = (metric.value for metric in metrics if metric.key == "free_studies_marked")
    assert f"without a tumour that are marked | {share:.0%} (" in (ROOT / "README.md").read_text(
        "utf-8"
    )
