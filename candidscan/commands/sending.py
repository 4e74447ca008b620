"""`send-to`, which says where the results of received studies go."""

from typing import Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import failures_named
from candidscan.service.errors import SiteError
from candidscan.settings import Settings
from candidscan.terminal import print_lines, tell

SILENT = "Silent: received studies are analysed and counted, and nothing is sent."
UNCHANGED = "{} Nothing was changed. --no-check sets it all the same."
UNENCRYPTED = "Results name the patient, and this connection is not encrypted."

app = typer.Typer()


@app.command()
@failures_named()
def send_to(
    destination: Annotated[
        str | None,
        Argument(help="dicom://AE@HOST:PORT, dicom-tls://AE@HOST:PORT or https://HOST/dicom-web."),
    ] = None,
    silent: Annotated[
        bool, Option("--silent", help="Send nothing, and drop the results that still wait.")
    ] = False,
    check: Annotated[bool, Option(help="First make sure that the destination answers.")] = True,
) -> None:
    """Show or set where the results of received studies go. A new site is silent."""
    from candidscan.data.process import silence_libraries
    from candidscan.service.accounts.user import OPERATOR
    from candidscan.service.jobs.jobs import Jobs
    from candidscan.service.jobs.spool import Spool
    from candidscan.service.pacs.sending.delivering import go_silent, undelivered
    from candidscan.service.policy import Policies

    if silent and destination is not None:
        raise typer.BadParameter("it cannot go with a destination", param_hint="--silent")
    silence_libraries()
    url = None if destination is None else _accepted(destination, check)
    settings = Settings()
    database = settings.open_database()
    policies = Policies(database)
    if url:
        policies.change(OPERATOR, send_to=url)
    if silent:
        jobs = Jobs(database, Spool(settings.data_folder / "spool", None))
        dropped = go_silent(database, jobs, OPERATOR)
        if dropped:
            tell(f"Deliveries dropped: {dropped:,}.")
    url = policies.current.send_to
    print_lines(f"Results go to {url}" if url else SILENT)
    if waiting := undelivered(database):
        problems = dict.fromkeys(job.problem for job in waiting if job.problem)
        print_lines(f"Deliveries waiting: {len(waiting):,}.", *problems)


def _accepted(typed: str, check: bool) -> str:
    from candidscan.service.pacs.sending.delivering import check_destination
    from candidscan.service.pacs.sending.destination import Destination

    destination = Destination.parse(typed)
    try:
        refused = check_destination(destination) if check else []
    except SiteError as error:
        raise SiteError(UNCHANGED.format(error)) from error
    if refused:
        tell(f"The PACS does not take: {', '.join(refused)}. See CANDIDSCAN_SEND_OBJECTS.")
    if not (destination.has_tls or destination.is_loopback):
        tell(UNENCRYPTED)
    return str(destination)
