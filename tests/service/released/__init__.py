"""What released versions stored."""

import json
import shutil
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
from alembic import command
from sqlalchemy import MetaData, create_engine

from candidscan.service.storage.database import migration_config
from tests.builders import noise

RELEASED = Path(__file__).parent
BACKUP = RELEASED / "0002-backup.zip"
"""Backup 1 of database revision 0002: 24 cases of noise in two clusters, with reports and reads."""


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


def released_site(revision, home, url):
    """Fills an empty data folder and database as that revision left them. Nothing is migrated."""
    if revision == "0001":
        released_home(home).joinpath("candidscan.db").rename(home / "database.db")
    else:
        with zipfile.ZipFile(BACKUP) as backup:
            backup.extractall(home)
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
