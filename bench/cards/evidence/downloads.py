"""The files that anyone may download. Nothing that a user uploaded is among them."""

import gzip
import io
import json
import re
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import pandas as pd

from candidscan.bench.cards.evidence import recompute
from candidscan.bench.cards.evidence.chai import chai_card
from candidscan.bench.cards.evidence.experiments import EXPERIMENTS
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.bench.cards.measuring import figures_of
from candidscan.bench.datasets.splits import SPLITS_FILE
from candidscan.bench.stored_results import WEIGHTS_FILE
from candidscan.models.bundle import CARD_FILE, CASES_FILE, Bundle
from candidscan.models.sources import SOURCE_NAMES

ARCHIVE_FILE, KEY_FILE = "candidscan-evidence.zip", "columns.csv"
KEY_COLUMNS = ["file", "column", "meaning"]
HERE = Path(__file__).parent
NO_KEY = "Not described."


def public_files(evidence: Evidence) -> dict[str, Callable[[], bytes]]:
    """Return a reader of each file that can be fetched alone, by its name."""
    files: dict[str, Callable[[], bytes]] = {SPLITS_FILE.name: SPLITS_FILE.read_bytes}
    for bundle in evidence.bundles:
        files |= {f"{bundle.card.name}-{name}": read for name, read in _of_model(bundle).items()}
    for name in evidence.experiments:
        for path in (evidence.results / name).rglob("[!.]*.*"):
            files["_".join(path.relative_to(evidence.results).parts)] = path.read_bytes
    return files


def evidence_archive(evidence: Evidence) -> bytes:
    """Return a zip of the cards and all tables, with a key to their columns and `recompute.py`."""
    shown = {name: each for name, each in EXPERIMENTS.items() if name in evidence.experiments}
    folders = {name: re.sub(r"\W+", "-", each.title.lower()) for name, each in shown.items()}
    sources = pd.DataFrame(SOURCE_NAMES.items(), columns=["dataset", "source"])
    topics = {"": {SPLITS_FILE.name: SPLITS_FILE.read_bytes(), "sources.csv": _csv(sources)}}
    topics["models"] = {
        f"models/{bundle.card.name}/{name}": content
        for bundle in evidence.bundles
        for name, content in _model_files(bundle)
    }
    for name, folder in folders.items():
        own = _tables_in(evidence.results / name)
        topics[name] = {f"experiments/{folder}/{file}": content for file, content in own}
    lines = (f"- **{x.title}** (`{folders[name]}`). {x.about}" for name, x in shown.items())
    readme = (HERE / "readme.txt").read_text("utf-8").format(experiments="\n".join(lines))
    files = {"README.md": readme.encode(), "recompute.py": (HERE / "recompute.py").read_bytes()}
    topics["key"] = {KEY_FILE: ",".join(KEY_COLUMNS).encode()}  # it describes itself too
    topics["key"][KEY_FILE] = _csv(_column_key(topics))
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (each for own in (files, *topics.values()) for each in own.items()):
            archive.writestr(name, content)
    return saved.getvalue()


def _of_model(bundle: Bundle) -> dict[str, Callable[[], bytes]]:
    files: dict[str, Callable[[], bytes]] = {CARD_FILE: (bundle.folder / CARD_FILE).read_bytes}
    files["chai.json"] = partial(_json, chai_card(bundle.card))
    return files | ({CASES_FILE: bundle.cases.read_bytes} if bundle.cases.exists() else {})


def _model_files(bundle: Bundle) -> Iterator[tuple[str, bytes]]:
    """A model's files, and which of its cases each figure that the script knows is counted on."""
    yield from ((name, read()) for name, read in _of_model(bundle).items())
    filters = ("sources", "sequence", "notes", "without_notes")
    selections = {
        f"{population.key}_{measure.key}": {"measure": measure.key}
        | {name: getattr(population, name) for name in filters}
        for population, measures in figures_of(bundle.card).items()
        for measure in measures
        if measure.key in recompute.MEASURES
    }
    if selections and bundle.cases.exists():
        yield recompute.SELECTIONS_FILE, _json(selections)


def _tables_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    """An experiment's tables, unpacked for a spreadsheet, and its weights' hashes."""
    for path in sorted([*folder.rglob("[!.]*.csv*"), *folder.glob(WEIGHTS_FILE)]):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        yield path.relative_to(folder).as_posix().removesuffix(".gz"), content


def _column_key(topics: dict[str, dict[str, bytes]]) -> pd.DataFrame:
    """A row for each column of each table. A topic's own meaning goes before the common one."""
    meanings = tomllib.loads((HERE / "columns.toml").read_text("utf-8"))
    rows = []
    for topic, files in topics.items():
        known = [*meanings.get(topic, {}).items(), *meanings["common"].items()]
        for name in (name for name in files if name.endswith(".csv")):
            for column in pd.read_csv(io.BytesIO(files[name]), nrows=0):
                fitting = (words for pattern, words in known if fnmatchcase(column, pattern))
                rows.append((name, column, next(fitting, NO_KEY)))
    return pd.DataFrame(rows, columns=KEY_COLUMNS)


def _csv(table: pd.DataFrame) -> bytes:
    return str(table.to_csv(index=False)).encode()


def _json(content: object) -> bytes:
    return json.dumps(content, indent=2).encode()
