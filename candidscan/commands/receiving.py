"""`receive` and `pull`, by which studies come in without anyone uploading them."""

import gc
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict
from typer import Argument, Option

from candidscan.commands.options import failures_named, words_for
from candidscan.commands.working import stop_signal
from candidscan.data.errors import CandidScanError
from candidscan.data.process import release_large_blocks_at_once, silence_libraries
from candidscan.models.bundle import GATE, TUMOUR, Bundle
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell

if TYPE_CHECKING:
    from candidscan.service.pacs.channels.pull import Pulled
    from candidscan.service.site_storage import SiteStorage

app = typer.Typer()
LOG = logging.getLogger("candidscan.pacs")
LOOK_SECONDS = 0.5

WorkerCount = Annotated[
    int | None,
    Option(min=0, max=64, help="Worker processes of its own.", show_default="CANDIDSCAN_WORKERS"),
]


class _PullLogin(BaseSettings):
    """A login from the environment, since any user of a machine can read a command line."""

    model_config = SettingsConfigDict(env_prefix="CANDIDSCAN_PULL_", env_ignore_empty=True)

    token: SecretStr = SecretStr("")
    user: str = ""
    password: SecretStr = SecretStr("")


def _pem(what: str) -> Any:
    return Option(exists=True, dir_okay=False, help=what)


@app.command()
@failures_named()
def receive(
    port: Annotated[int | None, Option(min=1, max=65535, help="The port to listen on.")] = None,
    allow: Annotated[
        list[str] | None, Option(metavar="CALLING_AE", help="A caller's AE title. May be repeated.")
    ] = None,
    ae_title: Annotated[str, Option(help="The AE title that callers must ask for.")] = "CANDIDSCAN",
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, _pem("This node's certificate. It turns TLS on.")] = None,
    tls_key: Annotated[Path | None, _pem("Its key, unless the certificate's file has it.")] = None,
    tls_ca: Annotated[Path | None, _pem("Require callers' certificates, signed by this.")] = None,
    watch: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="Take the DICOM files that come to this folder."),
    ] = None,
    delete_taken: Annotated[
        bool, Option("--delete-taken", help="Delete each watched file once taken or skipped.")
    ] = False,
    quiet_seconds: Annotated[
        float | None,
        Option(
            help="A study is complete after so long without an image.",
            show_default="CANDIDSCAN_QUIET_SECONDS",
        ),
    ] = None,
    workers: WorkerCount = None,
) -> None:
    """Take studies as a DICOM storage node, or from a folder, until it is stopped."""
    _require(port or watch, "--port", "give it, or --watch")
    _require(port or not (allow or tls_cert), "--port", "--allow and --tls-cert need it")
    _require(allow or not port, "--allow", "name at least one caller's AE title")
    _require(tls_cert or not (tls_key or tls_ca), "--tls-cert", "--tls-key and --tls-ca need it")
    _require(watch or not delete_taken, "--watch", "--delete-taken needs it")
    _require(0 <= (quiet_seconds or 0) <= 86_400, "--quiet-seconds", "give 0 to 86400")
    _require(host.strip(), "--host", "give an address; 0.0.0.0 stands for all")
    from candidscan.service.jobs.supervision import supervised_workers
    from candidscan.service.pacs.channels.folder import WatchedFolder
    from candidscan.service.pacs.channels.node import Node, listening, tls_context

    title = _ae_title(ae_title, "--ae-title")
    callers = [_ae_title(caller, "--allow") for caller in allow or []]
    tls = tls_context(tls_cert, tls_key, tls_ca) if tls_cert else None
    settings, stopping = Settings(), stop_signal()
    quiet = timedelta(seconds=settings.quiet_seconds if quiet_seconds is None else quiet_seconds)
    count = settings.workers if workers is None else workers
    storage = _open(settings, count)
    folder = WatchedFolder(storage, watch, quiet, delete=delete_taken) if watch else None
    with ExitStack() as running:
        if port:
            node = Node(host, port, title, callers, tls)
            running.enter_context(listening(node, storage.inbox, quiet))
            LOG.info("Listening as %s on %s, port %s. Ctrl+C stops it.", title, host, port)
        running.enter_context(supervised_workers(count))
        if folder:
            LOG.info("Watching %s. Ctrl+C stops it.", watch)
            folder.watch(stopping)
        stopping.wait()


@app.command()
@failures_named()
def pull(
    url: Annotated[str, Argument(help="The server's DICOMweb root.")],
    first: Annotated[
        str | None,
        Option("--from", metavar="DATE", help="The first study date, such as 2026-03-01."),
    ] = None,
    last: Annotated[
        str | None, Option("--to", metavar="DATE", help="The last, which is included.")
    ] = None,
    days: Annotated[
        int | None, Option(min=1, max=3660, help="So many days, of which today is the last.")
    ] = None,
    accession: Annotated[str, Option(help="One accession number.", show_default=False)] = "",
    every: Annotated[
        int | None,
        Option(min=1, max=86_400, metavar="SECONDS", help="Search again, until it is stopped."),
    ] = None,
    tls_ca: Annotated[Path | None, _pem("Trust servers signed by this, and no others.")] = None,
    workers: WorkerCount = None,
    as_json: Annotated[bool, Option("--json", help="Print the counts as one JSON line.")] = False,
) -> None:
    """Fetch MRI studies from a DICOMweb server, and analyse them."""
    accession = accession.strip()
    _require(first or last or days or accession, "--from", "give it, --to, --days or --accession")
    _require(not (days and (first or last)), "--days", "it does not go with --from or --to")
    from candidscan.review.statistics.period import Period
    from candidscan.service.jobs.supervision import supervised_workers
    from candidscan.service.pacs.channels.pull import NO_PAGING, Puller, Search, dicomweb_client

    settings, login = Settings(), _PullLogin()
    token, password = login.token.get_secret_value().strip(), login.password.get_secret_value()
    try:
        period = Period.of(first, last)
    except CandidScanError as error:
        raise typer.BadParameter(str(error)) from error
    try:
        client = dicomweb_client(
            url, token=token, user=login.user, password=password, ca_file=tls_ca
        )
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="URL") from error
    stopping, count = stop_signal(), settings.workers if workers is None else workers
    puller = Puller(_open(settings, count), client)

    def pull_once() -> "Pulled":
        since = date.today() - timedelta(days=days - 1) if days else period.first
        return puller.pull(Search(since, period.last, accession), stopping.is_set)

    with supervised_workers(count):
        if every:
            LOG.info("Pulling every %s seconds. Ctrl+C stops it.", every)
            _repeat(pull_once, every, stopping)
            return
        pulled = pull_once()
        while count and puller.waiting(pulled) and not stopping.wait(LOOK_SECONDS):
            pass
    counts = pulled.counts | {"waiting": puller.waiting(pulled)}
    if as_json:
        print_json(counts)
    else:
        print_lines(*(f"{name}: {number}" for name, number in counts.items()))
    for problem in dict.fromkeys(pulled.problems):
        tell(f"A study did not come whole. {problem}")
    if pulled.may_be_cut:
        tell(NO_PAGING)
    if pulled.problems or pulled.may_be_cut or stopping.is_set():
        raise typer.Exit(1)


def _repeat(pull_once: Callable[[], "Pulled"], seconds: int, stopping: threading.Event) -> None:
    """Pull again and again. An outage of the server or the database only costs a round."""
    while not stopping.is_set():
        try:
            LOG.info("pull", extra=pull_once().counts)
        except Exception as error:
            words = str(error) if isinstance(error, CandidScanError) else words_for(error)
            if words is None:
                raise
            LOG.warning("pull failed", extra={"cause": words})
        stopping.wait(seconds)


def _open(settings: Settings, workers: int) -> "SiteStorage":
    """Open the site's storage without the models, which only the workers need."""
    from candidscan.service.site_storage import SiteStorage

    silence_libraries()
    release_large_blocks_at_once()
    for name in (GATE, TUMOUR) if workers else ():
        Bundle.open(settings.bundles / name)  # or every restart of a worker would name the fault
    storage = SiteStorage(settings.open_database(), settings.data_folder / "scans", settings.key())
    settings.start_logging()
    gc.freeze()
    return storage


def _require(condition: object, option: str, words: str) -> None:
    if not condition:
        raise typer.BadParameter(words, param_hint=option)


def _ae_title(typed: str, option: str) -> str:
    from candidscan.service.pacs.channels.node import valid_ae_title

    try:
        return valid_ae_title(typed)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error
