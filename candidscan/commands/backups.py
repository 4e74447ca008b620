"""Keeping a site's data safe: `backup`, `restore`, `key` and `encrypt`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import failures_named
from candidscan.service.errors import SiteError
from candidscan.settings import Settings
from candidscan.terminal import tell, track

app = typer.Typer()
WITHOUT_SITE_KEY = (
    "The key that the old site made itself was not found. Without it, earlier cases are found only "
    "by their code, a study that is sent again is doubled, new studies are not linked, and what "
    "waited must be sent again. For all that, restore into another new folder with --site-key."
)


@app.command()
@failures_named()
def backup(out: Annotated[Path, Argument(dir_okay=False, help="The file to write.")]) -> None:
    """Write the database, scans, waiting work and added models to one file. The app may run."""
    from candidscan.service.storage.backup import back_up
    from candidscan.service.storage.database import sqlite_file
    from candidscan.service.storage.site_key import SiteKey, keep_copy

    settings = Settings()
    file = sqlite_file(settings.database)
    if not settings.data_folder.exists() or (file and not file.exists()):
        raise SiteError(f"{settings.data_folder} holds no site. Check CANDIDSCAN_HOME.")
    database, key = settings.open_database(), settings.key()
    saved = back_up(database, settings.data_folder, out, key)
    tell(f"Wrote {out}, {'encrypted' if key else 'not encrypted'}. Cases: {saved.cases:,}.")
    if saved.site_key:
        place = SiteKey(settings.data_folder).path
        with suppress(OSError):  # a service's user may have no home folder
            place = keep_copy(saved.site_key, settings.key_copies)
        tell(f"Its secrets and waiting files are encrypted with {place}.")
        tell("Keep a copy of that key on another machine, away from the backups.")
    if saved.unchecked:
        tell(f"Encrypted files copied unchecked, for want of their key: {saved.unchecked:,}.")
    if saved.lacking:
        _name("The backup holds all that is whole. It lacks these files:", saved.lacking)
        raise typer.Exit(1)


@app.command()
@failures_named()
def restore(
    file: Annotated[Path, Argument(dir_okay=False, help="A backup.")],
    site_key: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A copy of the old site's own key, site.key."),
    ] = None,
) -> None:
    """Fill a new data folder and an empty database from a backup."""
    from candidscan.service.storage.restore import restore as restore_site

    settings = Settings()
    database, key = settings.open_database(), settings.key()
    site_keys = [*([site_key] if site_key else []), *settings.key_copies.glob("*.key")]
    found = restore_site(file, database, settings.data_folder, key, site_keys)
    tell(f"Restored into {settings.data_folder}. Cases: {found.cases:,}.")
    if found.sent_to:
        tell(f"The site is silent. To send results again, run: candidscan send-to {found.sent_to}")
    if found.lacking:
        _name("These were lost before the backup was made:", found.lacking)
    if found.lacks_site_key:
        tell(WITHOUT_SITE_KEY)
    if found.changed:
        _name("These have changed since the backup was made, and are not whole:", found.changed)
    if found.changed or (site_key and found.lacks_site_key):
        raise typer.Exit(1)


@app.command()
@failures_named()
def key(out: Annotated[Path, Argument(dir_okay=False, help="The file to write.")]) -> None:
    """Make a key that encrypts stored scans and backups."""
    from candidscan.service.storage.encryption import Key

    Key.create(out)
    tell(f"Set CANDIDSCAN_KEY_FILE={out.resolve()}, and keep a copy away from the backups.")
    tell("Without this key, nothing that it encrypted can be opened.")


@app.command()
@failures_named()
def encrypt() -> None:
    """Encrypt the scans that were stored before CANDIDSCAN_KEY_FILE was set."""
    settings = Settings()
    if settings.key_file is None:
        raise SiteError("Make a key with `candidscan key`, and set CANDIDSCAN_KEY_FILE.")
    files = settings.site().scans.files
    plain = list(files.plain())
    for path in track(plain, "Files", len(plain)):
        files.encrypt(path)
    tell(f"Files encrypted: {len(plain):,}.")


def _name(heading: str, lines: list[str]) -> None:
    for line in (heading, *lines):
        tell(line)
