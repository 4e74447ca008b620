"""`receive`, by which studies come in without anyone uploading them."""

import gc
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from candidscan.commands.options import failures_named
from candidscan.commands.working import stop_signal
from candidscan.settings import Settings
from candidscan.terminal import tell

app = typer.Typer()

WorkerCount = Annotated[
    int | None,
    Option(min=0, max=64, help="Worker processes of its own.", show_default="CANDIDSCAN_WORKERS"),
]


def _pem(what: str) -> Any:
    return Option(exists=True, dir_okay=False, help=what)


def _ae_title(typed: str, option: str) -> str:
    from candidscan.review.pacs.channels.node import valid_ae_title

    try:
        return valid_ae_title(typed)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


@app.command()
@failures_named()
def receive(
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")],
    allow: Annotated[
        list[str], Option(metavar="CALLING_AE", help="A caller's AE title. May be repeated.")
    ],
    ae_title: Annotated[str, Option(help="The AE title that callers must ask for.")] = "CANDIDSCAN",
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    quiet_seconds: Annotated[
        float | None,
        Option(
            help="A study is complete after so long without an image.",
            show_default="CANDIDSCAN_QUIET_SECONDS",
        ),
    ] = None,
    workers: WorkerCount = None,
    tls_cert: Annotated[Path | None, _pem("This node's certificate. It turns TLS on.")] = None,
    tls_key: Annotated[Path | None, _pem("Its key, unless the certificate's file has it.")] = None,
    tls_ca: Annotated[Path | None, _pem("Require callers' certificates, signed by this.")] = None,
) -> None:
    """Take studies from a PACS as a DICOM storage node, until it is stopped."""
    from candidscan.data.quiet import silence_libraries
    from candidscan.review.jobs.supervision import supervised_workers
    from candidscan.review.pacs.channels.node import Node, listening, tls_context

    if quiet_seconds is not None and not 0 <= quiet_seconds <= 86_400:
        raise typer.BadParameter("give 0 to 86400", param_hint="--quiet-seconds")
    if (tls_key or tls_ca) and not tls_cert:
        raise typer.BadParameter("--tls-key and --tls-ca need it", param_hint="--tls-cert")
    title, callers = _ae_title(ae_title, "--ae-title"), [_ae_title(a, "--allow") for a in allow]
    tls = tls_context(tls_cert, tls_key, tls_ca) if tls_cert else None
    silence_libraries()
    settings, stopping = Settings(), stop_signal()
    quiet = timedelta(seconds=settings.quiet_seconds if quiet_seconds is None else quiet_seconds)
    inbox = settings.records().inbox
    gc.freeze()
    with (
        listening(Node(host, port, title, callers, tls), inbox, quiet),
        supervised_workers(settings.workers if workers is None else workers),
    ):
        tell(f"Listening as {title} on {host}, port {port}. Ctrl+C stops it.")
        stopping.wait()
