"""`candidscan doctor`: what this installation runs on, and what is wrong with it."""

import os
import shutil
from collections.abc import Callable

import typer
from rich.filesize import decimal

from candidscan.commands.options import AsJson, failures_named
from candidscan.models.bundle import GATE, TUMOUR, Bundle, BundleError
from candidscan.service.accounts.provider import SHARED_ISSUER
from candidscan.service.errors import SiteError
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines

app = typer.Typer()
FEWEST_FREE_BYTES = 10**9
PUT_BACK = "Put it back with `candidscan models resume NAME`, or remove it."
REPAIR = "Copy their folders back from a backup, or delete the cases under Admin, Settings."


@app.command()
@failures_named()
def doctor(as_json: AsJson = False) -> None:
    """Check the decoders, models, database, scans, queue and settings. It changes nothing."""
    settings, failed = Settings(), False
    for name, check in CHECKS.items():
        try:
            fine, words = True, check(settings)
        except (BundleError, SiteError, OSError) as error:
            fine, words, failed = False, str(error), True
        if as_json:
            print_json({"check": name, "ok": fine, "detail": words})
        else:
            first, *more = words.splitlines()
            print_lines(f"{'ok' if fine else 'FAILED':<8}{name:<10}{first}")
            for line in more:
                print_lines(" " * 18 + line)
    raise typer.Exit(failed)


def _provider(settings: Settings) -> str:
    pipeline = settings.pipeline()
    networks = (pipeline.gate.network, pipeline.tumour.network)
    lacking = [f" (not CUDA: {each.why_not_cuda})" for each in networks if each.why_not_cuda]
    return " and ".join(dict.fromkeys(each.provider for each in networks)) + "".join(lacking[:1])


def _decoders(_settings: Settings) -> str:
    from pydicom import uid
    from pydicom.pixels import get_decoder

    from candidscan.data.readers.picture import FORMATS

    syntaxes = {
        "JPEG": uid.JPEGBaseline8Bit,
        "12-bit JPEG": uid.JPEGExtended12Bit,
        "lossless JPEG": uid.JPEGLosslessSV1,
        "JPEG-LS": uid.JPEGLSLossless,
        "JPEG 2000": uid.JPEG2000,
        "HTJ2K": uid.HTJ2K,
        "RLE": uid.RLELossless,
    }
    missing = [name for name, each in syntaxes.items() if not get_decoder(each).is_available]
    if missing:
        raise SiteError(f"No DICOM decoder for {', '.join(missing)}. Install CandidScan again.")
    return f"DICOM with {', '.join(syntaxes)}; NIfTI; {', '.join(FORMATS)}"


def _bundles(settings: Settings) -> str:
    folders = (settings.bundles / GATE, settings.bundles / TUMOUR, *settings.registry.entries())
    return ", ".join(Bundle.open(folder).card.short_name for folder in folders) + "; hashes match"


def _models(settings: Settings) -> str:
    """A model that failed in shadow is named, but is no fault of the site."""
    models = settings.registry.lineup().models
    aside = [each for each in models if each.problem]
    in_shadow = ", ".join(each.short_name for each in models if each.shadows)
    lines = [f"in shadow: {in_shadow or 'none'}; set aside: {len(aside) or 'none'}"]
    lines += [*(each.summary for each in aside), *([PUT_BACK] if aside else [])]
    if any(each.can_roll_back for each in aside):
        raise SiteError("\n".join(lines))
    return "\n".join(lines)


def _database(settings: Settings) -> str:
    from candidscan.service.storage.database import describe_database

    return describe_database(settings.database)


def _disk(settings: Settings) -> str:
    folder = settings.data_folder
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    for each in (nearest, *nearest.glob("scans"), *nearest.glob("candidscan.db*")):
        if not os.access(each, os.W_OK):
            raise SiteError(f"{each} is read-only. Make it writable, or set CANDIDSCAN_HOME.")
    free = shutil.disk_usage(nearest).free
    words = f"{decimal(free)} free for {folder}"
    if free < FEWEST_FREE_BYTES:
        raise SiteError(f"Only {words}. Free some space.")
    return words + ("; new scans are encrypted" if settings.key() else "")


def _scans(settings: Settings) -> str:
    from candidscan.service.storage.integrity import check_scans

    count, damaged = check_scans(settings.database, settings.data_folder / "scans", settings.key())
    if damaged:
        heading = f"{len(damaged):,} of {count:,} stored series are not whole. {REPAIR}"
        raise SiteError("\n".join([heading, *map(str, damaged)]))
    return f"{count:,} stored series, none missing, cut short or changed"


def _workers(settings: Settings) -> str:
    from candidscan.service.monitoring.backlog import inspect_backlog

    backlog = inspect_backlog(settings.database)
    words = f"{backlog.workers} running; jobs that wait for one: {backlog.due.jobs:,}"
    if backlog.due.jobs and not backlog.workers:
        raise SiteError(f"{words}. Start the app, or `candidscan worker`.")
    return words


def _jobs(settings: Settings) -> str:
    from candidscan.service.monitoring.backlog import inspect_backlog

    if count := inspect_backlog(settings.database).set_aside.jobs:
        raise SiteError(f"{count:,} set aside. Try each again, or give it up, on the Admin page.")
    return "none set aside"


def _sign_on(settings: Settings) -> str:
    """The provider itself is not asked."""
    provider = settings.provider()
    if provider is None:
        return "passwords only"
    if provider.is_shared_endpoint:
        raise SiteError(SHARED_ISSUER)
    bounds = ", ".join(provider.domains + provider.groups + provider.tenants)
    return f"{provider.issuer}; " + (f"admits {bounds}" if provider.admits_all else "by invitation")


CHECKS: dict[str, Callable[[Settings], str]] = {
    "provider": _provider,
    "decoders": _decoders,
    "bundles": _bundles,
    "models": _models,
    "database": _database,
    "disk": _disk,
    "scans": _scans,
    "sign-on": _sign_on,
    "workers": _workers,
    "jobs": _jobs,
}
