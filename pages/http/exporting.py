"""A stored result or one of its series as a file to download, for the page and for the API."""

import mimetypes
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Export
from candidscan.inference.exports.kinds import NO_FIELD_ACCURACY, export
from candidscan.pages.http.faults import stop_if_gone
from candidscan.pages.site import Site
from candidscan.pages.transparency.field import public_field
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.cases import UserCase
from candidscan.service.patients.follow_ups import change_since_prior
from candidscan.service.storage.tables import StoredAnalysis, StoredResult

BYTES = "application/octet-stream"


def wait_for_result(site: Site, user: User, case: UserCase) -> StoredResult:
    """Return the served result, waiting for it if an upgrade or a restored scan calls for one."""
    if case.result and not site.results.is_restored(case.result):
        return case.result
    site.update_case(user, case.row.id)
    return site.results.served(case.row.id)


def file_stem(case_code: str, stored: StoredAnalysis | None) -> str:
    """Name the exports of a series, or else of the study, with nothing that a user supplied."""
    return (
        f"{case_code}-{stored.position + 1}-{stored.sequence}" if stored else f"{case_code}-study"
    )


def export_response(
    site: Site, request: Request, kind: Export, subject: StoredResult | StoredAnalysis
) -> Response | None:
    """Return the file, or None if the subject has none of this kind. It checks no access."""
    user, is_pdf = request.state.user, kind is Export.PDF
    alone = subject if isinstance(subject, StoredAnalysis) else None
    if alone and is_pdf:  # a lone series' PDF says what its page says
        subject = site.results.resting_on(alone) or alone
    series = site.results.series_of(subject) if isinstance(subject, StoredResult) else [subject]
    code = site.cases.code_of(series[0])
    title = f"case {code}"
    if isinstance(subject, StoredResult) and subject.version > 1:
        title += f", version {subject.version}"
    change = change_since_prior(site, user, series) if is_pdf else []
    accuracy = public_field(site).words(subject.model) if is_pdf else None
    largest = max(series, key=lambda each: each.analysis.facts.slices)
    with site.turn_to_export(user, largest, partial(stop_if_gone, request)):
        try:
            files = export(
                kind,
                site.results.load(subject)
                if isinstance(subject, StoredResult)
                else site.analyses.result_of(subject),
                [card for each in series for card in site.analyses.cards_of(each.analysis)],
                title,
                field_accuracy=accuracy or NO_FIELD_ACCURACY,
                change=change,
            )
        except UnreadableError as error:
            raise SiteError(f"Sorry, {error.cause}.") from error
    if not files:
        return None
    name = file_stem(code, alone) + files[0].suffix
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    media_type = mimetypes.guess_type(name)[0] or BYTES
    return Response(files[0].content, headers=headers, media_type=media_type)
