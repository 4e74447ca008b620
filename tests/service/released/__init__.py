"""What released versions stored."""

import json
import shutil
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
from alembic import command
from sqlalchemy import MetaData, create_engine

from candidscan.service.storage.database import migration_config, sqlite_file
from tests.builders import noise

RELEASED = Path(__file__).parent
BACKUP = RELEASED / "0002-backup.zip"
"""Backup 1 of database revision 0002: 24 cases of noise in two clusters, with reports and reads."""
SITES = {"8dd92ba": "0001", "1cb8a36": "0002", "692d7e3": "0004", "76ec817": "0006"}
"""The database revision of each released commit. `COMMIT.zip` is a site that its code wrote.

From the second on, the zip is that commit's backup. The scans are the template's head and noise,
and the outlines were scripted. `said.json` has each case's analyses, and from the third commit on
the study's answer. The cases are a study of two series with a report, a marked, a clear and a
refused picture, and a picture that was corrected after a confirmed report. From the second commit
on there is a blind read and a confirmation, and the last has a received study with a late series
and an imported diagnosis.
"""
WAITING = RELEASED / "76ec817-waiting.zip"
"""That commit's data folder, stopped with an upload, a received study and a delivery waiting."""
WAITING_STUDY_UID = "1.2.826.0.1.3680043.8.498.7.2"


def said_by(commit):
    with zipfile.ZipFile(RELEASED / f"{commit}.zip") as site:
        return json.loads(site.read("said.json"))


def released_home(home):
    """A data folder as database revision 0001 and stored scan 1 left it."""
    for header in RELEASED.glob("*.json"):
        (folder := home / "scans" / header.stem).mkdir(parents=True)
        shutil.copy(header, folder / "scan.json")
        is_dicom = json.loads(header.read_text())["kind"] == "dicom"
        np.save(folder / "voxels.npy", noise(2, 8, 8) if is_dicom else noise(1, 96, 96))
    with sqlite3.connect(home / "candidscan.db") as connection:
        connection.executescript((RELEASED / "0001.sql").read_text())
    connection.close()
    return home


def released_site(revision, home, url, archive=None):
    """Fills an empty data folder and database as that revision left them. Nothing is migrated."""
    if revision == "0001" and archive is None:
        released_home(home).joinpath("candidscan.db").rename(home / "database.db")
    else:
        with zipfile.ZipFile(archive or BACKUP) as backup:
            backup.extractall(home)
    if archive and (file := sqlite_file(url)):
        (home / "database.db").rename(file)
        return
    source, target = create_engine(f"sqlite:///{home}/database.db"), create_engine(url)
    with source.connect() as reading, target.begin() as writing:
        command.upgrade(migration_config(writing), revision)
        (tables := MetaData()).reflect(reading, only=lambda name, _: name != "alembic_version")
        if target.dialect.name == "postgresql":
            writing.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")
        for table in tables.sorted_tables:
            if rows := reading.execute(table.select()).mappings().all():
                writing.execute(table.insert(), rows)
                if target.dialect.name == "postgresql" and table.name in ("report", "event"):
                    writing.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', 1000)")
    source.dispose()
    target.dispose()
